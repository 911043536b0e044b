"""Tests the checker: corrupts a good history in one way at a time, and expects the right verdict.

Usage: falsify.py HISTORY
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from check import CHECKS
from history import Fact, History, Session, read

Corruption = Callable[[History], None]
# Each entry also has the start of a check's name, and words that this check must then report.
CORRUPTIONS: list[tuple[Corruption, str, str]] = []


def expect(check: str, words: str) -> Callable[[Corruption], None]:
    return lambda corruption: CORRUPTIONS.append((corruption, check, words))


def shell_session(history: History) -> Session:
    return max(
        (session for session in history.sessions if not session.is_pi),
        key=lambda session: len(session.done),
    )


def resume_checkpoint(session: Session) -> Fact:
    listed = session.replies("checkpoints")[-1]["reply"]
    return next(session.restored[entry["id"]] for entry in listed if entry["base"])


def longest_read(history: History) -> list[Fact]:
    """The events of one attachment, less any that a later rewind could take back."""
    session = shell_session(history)
    logged = {event["digest"] for event in session.log}
    for attachment in session.all("read"):
        attachment["events"] = [
            event for event in attachment["events"] if event["digest"] in logged
        ]
    events: list[Fact] = max((read["events"] for read in session.all("read")), key=len)
    return events


@expect("1", "other bytes than the agent printed")
def a_byte_of_a_turn_changes(history: History) -> None:
    event = next(
        event for event in shell_session(history).done[-1].events if event["type"] == "stdout"
    )
    event["data"] = event.get("data", "").replace("\n", "\r\n", 1)


@expect("1", "a run exited with")
def a_run_hides_its_status(history: History) -> None:
    history.all("job")[0]["exited"] += 1


@expect("1", "other bytes than its command")
def a_run_drops_a_line(history: History) -> None:
    history.all("job")[0]["lines"] += 1


@expect("2", "where the log has")
def a_reader_misses_an_event(history: History) -> None:
    longest_read(history).pop(0)


@expect("2", "got event")
def a_reader_gets_an_event_twice(history: History) -> None:
    events = longest_read(history)
    events.append(events[-1])


@expect("2", "the log goes from")
def the_log_loses_an_event(history: History) -> None:
    shell_session(history).all("log")[0]["events"].pop(-2)


@expect("3", "is lost: it is done")
def the_work_of_a_message_is_lost(history: History) -> None:
    session = shell_session(history)
    checkpoint = resume_checkpoint(session)
    checkpoint["worklog"] = checkpoint["worklog"].replace(session.done[0].name, "")


@expect("3", "is lost: it was acknowledged")
def an_acknowledged_message_never_runs(history: History) -> None:
    shell_session(history).replies("send")[0]["text"] = "run: soak-turn forgotten 0 1"


@expect("3", "doubled in the worklog")
def a_message_runs_twice(history: History) -> None:
    session = shell_session(history)
    resume_checkpoint(session)["worklog"] += session.done[-1].name


@expect("3", "lost from the conversation")
def pi_forgets_a_message(history: History) -> None:
    history.all("conversation")[0]["texts"].pop()


@expect("4", "cut short")
def a_session_sleeps_in_a_turn(history: History) -> None:
    event = next(
        event for event in shell_session(history).done[-1].events if event["type"] == "stdout"
    )
    event.update(type="state", state="hibernating")


@expect("5", "other files than the agent wrote")
def a_restored_file_differs(history: History) -> None:
    files = resume_checkpoint(shell_session(history))["files"]
    files[min(files)] = "0" * 64


@expect("5", "the worklog of another moment")
def a_checkpoint_is_stale(history: History) -> None:
    session = shell_session(history)
    acknowledging = session.done[-1].events[-1]["id"]
    session.restored[acknowledging]["worklog"] = session.done[0].name


@expect("5", "never restored")
def a_checkpoint_vanishes(history: History) -> None:
    session = shell_session(history)
    session.restored[session.done[-1].events[-1]["id"]]["checkpoint"] = "another"


@expect("5", "found other files")
def a_wake_brings_other_files(history: History) -> None:
    turn = shell_session(history).done[-1]
    turn.ack["answer"] = turn.ack["answer"].replace(" ", " 0", 1)


@expect("6", "without a claim")
def the_other_daemon_commits(history: History) -> None:
    record = next(record for record in history.all("record") if record["kind"] == "message")
    record["daemon"] = {"a": "b", "b": "a"}[record["daemon"]]


@expect("6", "were acknowledged as message")
def two_messages_get_one_id(history: History) -> None:
    sends = shell_session(history).replies("send")
    sends[0]["reply"]["messageId"] = shell_session(history).done[-1].ack["messageId"]


@expect("7", "the canary was written")
def a_turn_writes_the_canary(history: History) -> None:
    history.all("canary")[0]["holds"] += "touched\n"


@expect("7", "control did not write")
def the_control_cannot_write_either(history: History) -> None:
    history.all("unconfined")[0]["canary"] = "untouched\n"


@expect("8", "a zombie")
def a_zombie_stays(history: History) -> None:
    history.all("inventory")[1]["processes"].append({"pid": 7, "command": ""})


@expect("8", "more of pipe open")
def descriptors_stay(history: History) -> None:
    history.all("inventory")[1]["sandboxes"][1]["descriptors"].append("pipe:[7]")


@expect("8", "has left sessions/hs1_soak0000/tmp")
def a_temporary_file_stays(history: History) -> None:
    history.all("inventory")[1]["sandboxes"][0]["paths"].append(
        "sessions/hs1_soak0000/tmp/leftover"
    )


@expect("9", "the secret is in frames")
def the_secret_is_stored(history: History) -> None:
    next(scan for scan in history.all("search") if scan["place"] == "frames")["secret"] = 1


@expect("memory", "memory grows")
def a_daemon_leaks(history: History) -> None:
    for count, sample in enumerate(history.all("memory")):
        sample["kib"] += count * 4096


@expect("nothing hangs", "died by itself")
def a_daemon_dies(history: History) -> None:
    history.all("daemon-ended")[0]["wasRunning"] = False


@expect("the run", "fill-disk never happened")
def a_fault_is_left_out(history: History) -> None:
    for fault in history.all("fault"):
        fault["kind"] = fault["kind"].replace("fill-disk", "nothing")


def main(path: str) -> int:
    good = json.dumps(read(Path(path)))
    missed = 0
    for corrupt, prefix, words in CORRUPTIONS:
        check = next(check for name, check in CHECKS.items() if name.startswith(prefix))
        facts = json.loads(good)
        corrupt(History(facts))
        is_caught = any(words in violation for violation in check(History(facts)))
        print(f"{'caught' if is_caught else 'MISSED':8}{corrupt.__name__.replace('_', ' ')}")
        missed += not is_caught
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
