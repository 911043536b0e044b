"""Promise 1: the agent's output is its own."""

import base64

import predict
from history import Event, History, Violations


def stdout(events: list[Event]) -> bytes:
    pieces = (event for event in events if event["type"] == "stdout")
    return b"".join(
        piece["data"].encode() if "data" in piece else base64.b64decode(piece["dataBase64"])
        for piece in pieces
    )


def check(history: History) -> Violations:
    for job in history.all("job"):
        if job["exited"] != job["status"]:
            yield f"a run exited with {job['exited']}, not {job['status']}: {job['stderr']}"
        if job["stdout"] != predict.job_hash(job["lines"]):
            yield f"a run of {job['lines']} lines printed other bytes than its command"
    for session in history.sessions:
        for turn in [] if session.is_pi else session.done:
            if stdout(turn.events) != predict.turn_output(turn.name, turn.ack["answer"]):
                yield f"{turn.name}: the log has other bytes than the agent printed"
