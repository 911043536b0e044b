"""Promise 8: no process, descriptor or temporary file outlives its session."""

import re
from collections import Counter
from operator import itemgetter
from pathlib import Path

from history import Fact, History, Violations

STAGES = ["uncreated", "asleep", "destroyed"]
# What a state directory has with no session in it.
ALWAYS_PRESENT = {"agentd.sock", "id", "lock", "sessions", "token", "workspaces"}
# No checkpoint has these files of a lost session, so its daemon keeps them until it is destroyed.
UNSAVED = re.compile(r"workspaces/\w+(/.*)?|sessions/\w+(/home(/.*)?)?")


def kinds(descriptors: list[str]) -> Counter[str]:
    return Counter(re.sub(r":\[\d+\]", "", target) for target in descriptors)


def saved_by(history: History, daemon: str) -> set[str]:
    """The sessions that this daemon put to their last sleep."""
    releases = (record for record in history.all("record") if record["kind"] == "release")
    last = {
        record["session"]: record["daemon"] for record in sorted(releases, key=itemgetter("number"))
    }
    return {session for session, releaser in last.items() if releaser == daemon}


def check_sandbox(history: History, stage: str, sandbox: Fact) -> Violations:
    daemon = sandbox["daemon"]
    at_start = history.all("inventory")[0]["sandboxes"]
    first = next(earlier for earlier in at_start if earlier["daemon"] == daemon)
    for target, count in (kinds(sandbox["descriptors"]) - kinds(first["descriptors"])).items():
        yield f"daemon {daemon} has {count} more of {target} open than at its start"
    if not sandbox["descriptors"]:
        yield f"the descriptors of daemon {daemon} could not be read"
    saved = saved_by(history, daemon)
    for path in sandbox["paths"]:
        is_unsaved = (
            stage == "asleep" and UNSAVED.fullmatch(path) and Path(path).parts[1] not in saved
        )
        if path not in ALWAYS_PRESENT and not is_unsaved:
            yield f"daemon {daemon} has left {path}"


def check_inventory(history: History, inventory: Fact) -> Violations:
    for process in inventory["processes"]:
        yield f"process {process['pid']} is left: {process['command'] or 'a zombie'}"
    for sandbox in inventory["sandboxes"]:
        yield from check_sandbox(history, inventory["stage"], sandbox)
    for path in inventory["temporary"]:
        yield f"{path} is left in the temporary directory"
    if inventory["stage"] == "destroyed":
        for session in history.sessions:
            objects = [key for key in inventory["objects"] if f"/{session.reference}/" in key]
            if len(objects) != 1:
                yield f"{session.reference} has {len(objects)} objects, not just a tombstone"


def check(history: History) -> Violations:
    if [inventory["stage"] for inventory in history.all("inventory")] != STAGES:
        yield "an inventory is missing"
    for inventory in history.all("inventory"):
        for violation in check_inventory(history, inventory):
            yield f"with all sessions {inventory['stage']}, {violation}"
