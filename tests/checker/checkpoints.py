"""Promise 5: every checkpoint restores bit for bit, and so does every wake."""

import predict
from history import History, Session, Violations


def check_wakes(session: Session) -> Violations:
    """Each answer has a digest of the workspace and the home, which wakes have brought back."""
    for turn in session.done:
        if turn.name in session.ledger:
            ledger = session.ledger[: session.ledger.index(turn.name) + 1]
            if f"{turn.name} {predict.digest(session, ledger)} " not in turn.retired["answer"]:
                yield f"{turn.name} found other files than the turns before it left"


def check_contents(session: Session) -> Violations:
    """Walks the log, which says what each checkpoint must hold."""
    names = {turn.retired["messageId"]: turn.name for turn in session.turns}
    listed = (entry for call in session.replies("checkpoints") for entry in call["reply"])
    # These hold whatever a crash left in a sandbox.
    rescues = {entry["id"] for entry in listed if entry["label"]}
    entered = set(session.ledger)
    ledger: list[str] = []
    running, is_tidy = None, True
    for event, after in zip(session.log, session.log[1:], strict=False):
        if event["type"] == "messageDelivered":
            running = names.get(event["messageId"])
        if after["type"] == "messageRetired":
            running, name = None, names.get(after["messageId"], "")
            ledger += [name] if name in entered else []
            is_tidy = {"done": True, "interrupted": False}.get(after["outcome"], is_tidy)
        restored = session.restored.get(event["id"]) if event["type"] == "checkpoint" else None
        if not restored or "files" not in restored or event["id"] in rescues:
            continue
        found, files = restored["ledger"].split(), restored["files"]
        wanted = predict.files(session, found)
        if found not in (ledger, [*ledger, running]):
            yield f"checkpoint {event['id']} has the ledger of another moment"
        elif not wanted.items() <= files.items() or (is_tidy and not running and files != wanted):
            yield f"checkpoint {event['id']} has other files than the agent wrote"


def check_all_restored(session: Session, kept: int) -> Violations:
    """Only retention excuses a checkpoint: a listing showed enough newer ones."""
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
    told = [
        call["cause"]
        for call in session.all("call")
        if "CORRUPT" in f"{call['code']} {call['cause']}"
    ]
    told += [it["message"] for it in session.events("error") if it["code"] == "CHECKPOINT_CORRUPT"]
    for cause in sorted(set(told)):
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
