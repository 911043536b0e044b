"""Reads a soak's history: one JSON object on each line, whose `fact` says what it is."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any

Fact = dict[str, Any]
Event = dict[str, Any]
Violations = Iterator[str]


def read(path: Path) -> list[Fact]:
    with path.open() as lines:
        return [json.loads(line) for line in lines]


def name_in(text: str) -> str:
    """A message is `run: soak-turn NAME QUIET_SECONDS LINES`."""
    return text.split()[2]


def time_of(event: Event) -> float:
    seconds, _, fraction = event["time"].rstrip("Z").partition(".")
    whole = datetime.fromisoformat(seconds).replace(tzinfo=timezone.utc)
    return whole.timestamp() + float(f"0.{fraction}")


class Facts:
    """Facts by their kind, in the order in which they were recorded."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self._by_kind: dict[str, list[Fact]] = defaultdict(list)
        for fact in facts:
            self._by_kind[fact["fact"]].append(fact)

    def all(self, kind: str) -> list[Fact]:
        return self._by_kind[kind]


@dataclass
class Turn:
    """One message in the final log. `events` are those from its last delivery to its end."""

    name: str
    id: int
    accepted: Event
    events: list[Event]
    ack: Event


class Session(Facts):
    def __init__(self, reference: str, facts: Iterable[Fact]) -> None:
        super().__init__(facts)
        self.reference = reference

    def replies(self, verb: str) -> list[Fact]:
        """The calls of this kind that were answered."""
        return [call for call in self.all("call") if call["verb"] == verb and not call["code"]]

    def events(self, kind: str) -> list[Event]:
        return [event for event in self.log if event["type"] == kind]

    @cached_property
    def log(self) -> list[Event]:
        """The whole log, read after the session's last sleep."""
        return [event for fact in self.all("log") for event in fact["events"]]

    @cached_property
    def is_pi(self) -> bool:
        return any(fact["agent"] == "pi" for fact in self.all("created"))

    @cached_property
    def texts(self) -> dict[str, str]:
        """Every message that a client tried to send, by name."""
        return {name_in(call["text"]): call["text"] for call in self.all("call") if call["text"]}

    @cached_property
    def restored(self) -> dict[str, Fact]:
        return {fact["checkpoint"]: fact for fact in self.all("restored")}

    @cached_property
    def worklog(self) -> list[str]:
        """The names that the agent wrote in its worklog, as the resume checkpoint has them."""
        listed = [entry for call in self.replies("checkpoints")[-1:] for entry in call["reply"]]
        resumable = [self.restored.get(entry["id"], {}) for entry in listed if entry["base"]]
        return [name for restored in resumable for name in restored.get("worklog", "").split()]

    @cached_property
    def turns(self) -> list[Turn]:
        accepted = {event["messageId"]: event for event in self.events("messageAccepted")}
        turns = []
        start = None
        for at, event in enumerate(self.log):
            if event["type"] == "messageDelivered":
                start = at
            elif event["type"] == "messageRetired" and (first := accepted.get(event["messageId"])):
                events = [] if start is None else self.log[start:at]
                name = name_in(first["text"])
                number = int(event["messageId"].removeprefix("msg_"))
                turns.append(Turn(name, number, first, events, event))
                start = None
        return turns

    @cached_property
    def done(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.ack["outcome"] == "done"]


class History(Facts):
    def __init__(self, facts: list[Fact]) -> None:
        super().__init__(facts)
        self.start = self.all("start")[0]
        by_session = defaultdict(list)
        for fact in facts:
            if "session" in fact:
                by_session[fact["session"]].append(fact)
        self.sessions = [Session(name, by_session[name]) for name in sorted(by_session)]

    def faults_during(self, begin: float, end: float) -> set[str]:
        overlapping = (
            fault for fault in self.all("fault") if fault["began"] <= end and begin <= fault["at"]
        )
        return {fault["kind"] for fault in overlapping}
