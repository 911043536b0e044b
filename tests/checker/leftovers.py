"""Promise 8: no process, descriptor or temporary file outlives its session."""

import re
from collections import Counter
from pathlib import Path

from history import Fact, History, Violations

STAGES = ["unborn", "asleep", "destroyed"]
# What a state directory has with no session in it.
FURNITURE = {"agentd.sock", "id", "lock", "sessions", "token", "workspaces"}
# A daemon that has lost a session keeps these until it is destroyed, since no checkpoint has them.
UNSAVED = re.compile(r"workspaces/\w+(/.*)?|sessions/\w+(/home(/.*)?)?")


def kinds(descriptors: list[str]) -> Counter[str]:
    return Counter(re.sub(r":\[\d+\]", "", target) for target in descriptors)


def saved_by(history: History, daemon: str) -> set[str]:
    """The sessions that this daemon put to their last sleep."""
    releases = (record for record in history.all("record") if record["kind"] == "release")
    last = {it["session"]: it["daemon"] for it in sorted(releases, key=lambda it: it["number"])}
    return {session for session, releaser in last.items() if releaser == daemon}


def check_sandbox(history: History, stage: str, sandbox: Fact) -> Violations:
    daemon = sandbox["daemon"]
    first = next(it for it in history.all("census")[0]["sandboxes"] if it["daemon"] == daemon)
    for target, count in (kinds(sandbox["descriptors"]) - kinds(first["descriptors"])).items():
        yield f"daemon {daemon} has {count} more of {target} open than at its start"
    if not sandbox["descriptors"]:
        yield f"the descriptors of daemon {daemon} could not be read"
    saved = saved_by(history, daemon)
    for path in sandbox["paths"]:
        is_unsaved = (
            stage == "asleep" and UNSAVED.fullmatch(path) and Path(path).parts[1] not in saved
        )
        if path not in FURNITURE and not is_unsaved:
            yield f"daemon {daemon} has left {path}"


def check_census(history: History, census: Fact) -> Violations:
    for process in census["processes"]:
        yield f"process {process['pid']} is left: {process['command'] or 'a zombie'}"
    for sandbox in census["sandboxes"]:
        yield from check_sandbox(history, census["stage"], sandbox)
    for path in census["temporary"]:
        yield f"{path} is left in the temporary directory"
    if census["stage"] == "destroyed":
        for session in history.sessions:
            objects = [key for key in census["objects"] if f"/{session.reference}/" in key]
            if len(objects) != 1:
                yield f"{session.reference} has {len(objects)} objects, not just a tombstone"


def check(history: History) -> Violations:
    if [census["stage"] for census in history.all("census")] != STAGES:
        yield "a census is missing"
    for census in history.all("census"):
        for violation in check_census(history, census):
            yield f"with all sessions {census['stage']}, {violation}"
