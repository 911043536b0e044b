"""Promise 6: one session has one writer. The store's side of each write decides."""

from collections import Counter

from history import Fact, History, Session, Violations, name_in

# What a daemon may write to a session that it does not hold.
OPENINGS = ("claim", "tombstone")


def journal(session: Session) -> list[Fact]:
    """The first record of each number. A displaced writer may fill a trimmed number again."""
    first = {record["number"]: record for record in reversed(session.all("record"))}
    return [first[number] for number in sorted(first)]


def takeovers(session: Session) -> int:
    records = journal(session)
    pairs = zip(records, records[1:], strict=False)
    return sum(old["daemon"] != new["daemon"] and old["kind"] != "release" for old, new in pairs)


def check_journal(session: Session) -> Violations:
    trims = [(number, fact["at"]) for fact in session.all("trimmed") for number in fact["numbers"]]
    writes: Counter[int] = Counter()
    for record in session.all("record"):
        number = record["number"]
        writes[number] += 1
        if writes[number] > 1 + sum(it == number and at < record["at"] for it, at in trims):
            yield f"record {number} was written {writes[number]} times"
    records = journal(session)
    if [record["number"] for record in records] != list(range(1, len(records) + 1)):
        yield "the journal's numbers have a hole"
    for old, new in zip(records, records[1:], strict=False):
        holds = old["daemon"] == new["daemon"]
        if old["kind"] == "tombstone" or not (holds or new["kind"] in OPENINGS):
            yield f"{new['daemon']} wrote the {new['kind']} {new['number']} without a claim"


def check_receipts(session: Session) -> Violations:
    """A message's id has the number of its record."""
    kinds = {f"msg_{record['number']}": record["kind"] for record in journal(session)}
    given: dict[str, str] = {}
    for call in session.replies("send"):
        name, number = name_in(call["text"]), call["reply"]["messageId"]
        if given.setdefault(number, name) != name:
            yield f"both {given[number]} and {name} were acknowledged as message {number}"
        if kinds.get(number) != "message":
            yield f"{name} was acknowledged as {number}, which is no message of the journal"


def check(history: History) -> Violations:
    for session in history.sessions:
        for violation in (*check_journal(session), *check_receipts(session)):
            yield f"{session.reference}: {violation}"
