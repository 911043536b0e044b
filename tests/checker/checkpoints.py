"""Promise 5: every checkpoint restores bit for bit, and so does every wake."""

import predict
from history import History, Session, Violations


def check_wakes(session: Session) -> Violations:
    """Each answer has a digest of the workspace and the home, so it shows what a wake restored."""
    for turn in session.done:
        if turn.name in session.worklog:
            worklog = session.worklog[: session.worklog.index(turn.name) + 1]
            if f"{turn.name} {predict.digest(session, worklog)} " not in turn.ack["answer"]:
                yield f"{turn.name} found other files than the turns before it left"


def check_contents(session: Session) -> Violations:
    """Compares each checkpoint with what the events before it say that it must hold."""
    names = {turn.ack["messageId"]: turn.name for turn in session.turns}
    listed = (entry for call in session.replies("checkpoints") for entry in call["reply"])
    # A labelled checkpoint holds whatever a crash left in a sandbox, which cannot be predicted.
    after_crash = {entry["id"] for entry in listed if entry["label"]}
    entered = set(session.worklog)
    worklog: list[str] = []
    running = None
    # A turn that was interrupted may have left files that the next one would have deleted.
    last_turn_finished = True
    for event, after in zip(session.log, session.log[1:], strict=False):
        if event["type"] == "messageDelivered":
            running = names.get(event["messageId"])
        if after["type"] == "messageRetired":
            running = None
            name = names.get(after["messageId"], "")
            worklog += [name] if name in entered else []
            last_turn_finished = {"done": True, "interrupted": False}.get(
                after["outcome"], last_turn_finished
            )
        restored = session.restored.get(event["id"]) if event["type"] == "checkpoint" else None
        if not restored or "files" not in restored or event["id"] in after_crash:
            continue
        found = restored["worklog"].split()
        files = restored["files"]
        wanted = predict.files(session, found)
        if found not in (worklog, [*worklog, running]):
            yield f"checkpoint {event['id']} has the worklog of another moment"
        elif not wanted.items() <= files.items() or (
            last_turn_finished and not running and files != wanted
        ):
            yield f"checkpoint {event['id']} has other files than the agent wrote"


def check_all_restored(session: Session, kept: int) -> Violations:
    """Each checkpoint was restored, unless a listing shows that retention had deleted it."""
    announced = [event["id"] for event in session.events("checkpoint")]
    for call in session.replies("hibernate") + session.replies("checkpoint"):
        if call["reply"]["id"] not in announced:
            yield f"checkpoint {call['reply']['id']} was acknowledged, and is not in the log"
    listings = [{entry["id"] for entry in call["reply"]} for call in session.replies("checkpoints")]
    for at, missed in enumerate(announced):
        if missed in session.restored:
            continue
        newer = set(announced[at + 1 :])
        first = next((listing for listing in listings if listing & newer), set())
        if len(first & newer) < kept - 1 or missed in listings[-1]:
            yield f"checkpoint {missed} was never restored"
    for restored in session.restored.values():
        if "unreadable" in restored:
            yield f"checkpoint {restored['checkpoint']} is no archive: {restored['unreadable']}"


def check_damage(session: Session) -> Violations:
    if not session.replies("verify"):
        yield "it was never verified"
    causes = [
        call["cause"]
        for call in session.all("call")
        if "CORRUPT" in f"{call['code']} {call['cause']}"
    ]
    causes += [
        error["message"]
        for error in session.events("error")
        if error["code"] == "CHECKPOINT_CORRUPT"
    ]
    for cause in sorted(set(causes)):
        yield f"damage: {cause}"


def check(history: History) -> Violations:
    for session in history.sessions:
        for violation in (
            *check_damage(session),
            *check_all_restored(session, history.start["kept"]),
            *check_contents(session),
            *check_wakes(session),
        ):
            yield f"{session.reference}: {violation}"
