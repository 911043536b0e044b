"""The soak itself: it covered enough to mean something, and nothing hung or died by itself."""

from collections import Counter

from history import History, Session, Violations

FULL_SECONDS = 1200
FULL_CYCLES = 1000
FAULTS = (
    "kill-daemon",
    "lose-sandbox",
    "terminate-daemon",
    "pause-past-takeover",
    "kill-supervisor",
    "kill-sender",
    "kill-reader",
    "stall-reader",
    "stall-owner",
    "cut-store",
    "slow-store",
    "lose-answers",
    "fill-disk",
)


def cycles(session: Session) -> int:
    """How often a running agent was put to sleep, and then woken until it was ready."""
    count = 0
    previous = ""
    slept = False
    for state in (event["state"] for event in session.events("state")):
        if state in ("idle", "busy"):
            count += slept
            slept = False
        slept = slept or (state == "hibernated" and previous == "hibernating")
        previous = state
    return count


def faults(history: History) -> Counter[str]:
    return Counter(fault["kind"] for fault in history.all("fault"))


def check_coverage(history: History) -> Violations:
    if not history.all("end"):
        yield "the history has no end"
    if sum(bool(session.done) for session in history.sessions) != history.start["sessions"]:
        yield "a session never finished a turn"
    minimum = FULL_CYCLES if history.start["seconds"] >= FULL_SECONDS else 1
    if (count := sum(map(cycles, history.sessions))) < minimum:
        yield f"{count} cycles are fewer than {minimum}"
    for kind in FAULTS:
        if not faults(history)[kind]:
            yield f"the fault {kind} never happened"


def check_health(history: History) -> Violations:
    for fact in history.all("gave-up"):
        yield f"no success in {fact['at'] - fact['began']:.0f} s: {fact['what']}"
    for fact in history.all("panic"):
        yield f"daemon {fact['daemon']}: {fact['line']}"
    for fact in history.all("daemon-ended"):
        if not fact["wasRunning"]:
            yield f"daemon {fact['daemon']} died by itself"
        if not fact["hasEnded"]:
            yield f"daemon {fact['daemon']} outlasted {fact['signal']}"
