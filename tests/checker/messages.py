"""Promise 3: an accepted message is neither lost nor doubled. The restored ledger decides."""

from collections import Counter
from collections.abc import Iterable

from history import History, Session, Violations, name_in, time_of

CRASH_LIMIT = "the session crashed on each of 3 deliveries"
# The faults that cannot end a turn. Those of the store can, by letting a lease run out.
HARMLESS = {"kill-sender", "kill-reader", "stall-reader", "stall-owner"}


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def check_ledger(history: History, session: Session) -> Violations:
    ledger, turns = session.ledger, {turn.name: turn for turn in session.turns}
    for name in repeated(ledger):
        yield f"{name} is doubled in the ledger"
    for name in sorted(set(ledger) - turns.keys()):
        yield f"{name} is in the ledger, and the log has no such turn"
    ids = [turns[name].id for name in ledger if name in turns]
    if ids != sorted(ids):
        yield f"{session.reference}: the ledger is not in the order of acceptance"
    for name, turn in turns.items():
        outcome, error = turn.retired["outcome"], turn.retired["error"]
        if outcome == "done" and name not in ledger:
            yield f"{name} is lost: it is done, and not in the ledger"
        if outcome == "failed":
            # The log that told of its first acceptance may have gone with a crash.
            sends = (
                call["began"]
                for call in session.all("call")
                if call["text"] == turn.accepted["text"]
            )
            faults = history.faults_during(min(sends, default=0), time_of(turn.retired))
            if error != CRASH_LIMIT or name in ledger or not faults - HARMLESS:
                yield f"{name} failed: {error}"


def check_receipts(session: Session) -> Violations:
    turns = {turn.name: turn for turn in session.turns}
    for name in repeated(name_in(event["text"]) for event in session.events("messageAccepted")):
        yield f"{name} was accepted twice"
    for name in repeated(turn.name for turn in session.turns):
        yield f"{name} was retired twice"
    for call in session.replies("send"):
        name, reply = name_in(call["text"]), call["reply"]
        if name not in turns:
            yield f"{name} is lost: it was acknowledged, and never had its turn"
            continue
        for field in ("messageId", "outcome", "answer"):
            if reply.get(field) and reply[field] != turns[name].retired[field]:
                yield f"{name}: its sender got the {field} {reply[field]}, and the log has another"


def check_conversation(session: Session) -> Violations:
    """What `pi` last told the model, which it takes from its home."""
    for conversation in session.all("conversation"):
        names = [name_in(text) for text in conversation["texts"]]
        for name in repeated(names):
            yield f"{name} is doubled in the conversation"
        for turn in session.done:
            if turn.name not in names:
                yield f"{turn.name} is lost from the conversation"


def check(history: History) -> Violations:
    for session in history.sessions:
        yield from check_ledger(history, session)
        yield from check_receipts(session)
        yield from check_conversation(session)
