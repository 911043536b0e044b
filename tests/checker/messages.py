"""Promise 3: an accepted message is neither lost nor doubled. The worklog is the evidence."""

from collections import Counter
from collections.abc import Iterable

from history import History, Session, Violations, name_in, time_of

CRASH_LIMIT = "the session crashed on each of 3 deliveries"
# The faults that cannot end a turn. A fault of the store can, because a lease may expire.
HARMLESS = {"kill-sender", "kill-reader", "stall-reader", "stall-owner"}


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def check_worklog(history: History, session: Session) -> Violations:
    worklog = session.worklog
    turns = {turn.name: turn for turn in session.turns}
    for name in repeated(worklog):
        yield f"{name} is doubled in the worklog"
    for name in sorted(set(worklog) - turns.keys()):
        yield f"{name} is in the worklog, and the log has no such turn"
    ids = [turns[name].id for name in worklog if name in turns]
    if ids != sorted(ids):
        yield f"{session.reference}: the worklog is not in the order of acceptance"
    for name, turn in turns.items():
        outcome = turn.ack["outcome"]
        error = turn.ack["error"]
        if outcome == "done" and name not in worklog:
            yield f"{name} is lost: it is done, and not in the worklog"
        if outcome == "failed":
            # A crash may have lost the event of its first acceptance, so the calls are used.
            sends = (
                call["began"]
                for call in session.all("call")
                if call["text"] == turn.accepted["text"]
            )
            faults = history.faults_during(min(sends, default=0), time_of(turn.ack))
            if error != CRASH_LIMIT or name in worklog or not faults - HARMLESS:
                yield f"{name} failed: {error}"


def check_replies(session: Session) -> Violations:
    turns = {turn.name: turn for turn in session.turns}
    for name in repeated(name_in(event["text"]) for event in session.events("messageAccepted")):
        yield f"{name} was accepted twice"
    for name in repeated(turn.name for turn in session.turns):
        yield f"{name} was acknowledged twice"
    for call in session.replies("send"):
        name = name_in(call["text"])
        reply = call["reply"]
        if name not in turns:
            yield f"{name} is lost: it was acknowledged, and never had its turn"
            continue
        for field in ("messageId", "outcome", "answer"):
            if reply.get(field) and reply[field] != turns[name].ack[field]:
                yield f"{name}: its sender got the {field} {reply[field]}, and the log has another"


def check_conversation(session: Session) -> Violations:
    """Checks the last conversation that `pi` sent to the model, which it read from its home."""
    for conversation in session.all("conversation"):
        names = [name_in(text) for text in conversation["texts"]]
        for name in repeated(names):
            yield f"{name} is doubled in the conversation"
        for turn in session.done:
            if turn.name not in names:
                yield f"{turn.name} is lost from the conversation"


def check(history: History) -> Violations:
    for session in history.sessions:
        yield from check_worklog(history, session)
        yield from check_replies(session)
        yield from check_conversation(session)
