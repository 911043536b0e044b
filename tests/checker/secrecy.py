"""Promise 9: a supplied secret reaches its session, and no other, nor the store, a log or `ps`."""

from history import History, Violations

PLACES = ("objects", "frames", "logs", "command lines")


def check(history: History) -> Violations:
    searches = {fact["place"]: fact for fact in history.all("search")}
    for place in PLACES:
        if place not in searches or not searches[place]["control"]:
            yield f"the search of {place} did not even find its control"
        elif searches[place]["secret"]:
            yield f"the secret is in {place}"
    for session in history.sessions:
        for length in (fact["secretBytes"] for fact in session.all("created")):
            for turn in session.done:
                if f" secret={length} " not in turn.ack["answer"]:
                    yield f"{turn.name} should have seen a secret of {length} bytes"
