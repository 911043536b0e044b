"""A small control plane: one session, and a new sandbox for each of its messages.

Run again with the same arguments, as after a crash, it delivers no message twice.
"""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from agentd.v1 import event_pb2 as event
from agentd.v1 import session_info_pb2 as info
from agentd.v1 import session_pb2 as api
from agentd.v1.session_pb2_grpc import SessionServiceStub

# A real control plane waits minutes, so that a reply finds the session awake.
IDLE_TIMEOUT = Duration(seconds=1)
# How long a call is repeated while it fails with a retryable error.
RETRY_SECONDS = 30
# The daemon's limit. The default of grpcio is lower.
MAX_MESSAGE_BYTES = 16 << 20

Reply = TypeVar("Reply")


@dataclass
class Failure(Exception):
    """What went wrong. Match on the code, and show the rest."""

    code: str
    message: str
    fix: str
    retryable: bool = False

    @staticmethod
    def of(error: grpc.RpcError) -> "Failure":
        """Reads the ErrorInfo that each of the daemon's errors carries."""
        assert isinstance(error, grpc.Call)
        status = rpc_status.from_call(error)
        for detail in status.details if status else []:
            found = ErrorInfo()
            if detail.Unpack(found) and found.domain == "agentd":
                retryable = found.metadata["retryable"] == "true"
                return Failure(found.reason, status.message, found.metadata["fix"], retryable)
        lost = error.code() == grpc.StatusCode.UNAVAILABLE
        return Failure(error.code().name, str(error.details()), "See the daemon's log.", lost)


@dataclass
class Daemon:
    """The way to one sandbox's daemon."""

    sessions: SessionServiceStub
    metadata: tuple[tuple[str, str], ...]


@contextmanager
def sandbox(store: str) -> Iterator[Daemon]:
    """Here a sandbox is a directory and a process. Yours would create a pod, and delete it."""
    token = secrets.token_hex(32)
    with tempfile.TemporaryDirectory(prefix="sandbox-") as directory:
        serve = ["agentd", "serve", "--log-level=warn", "--state-dir", directory, "--store", store]
        options = [
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ("grpc.initial_reconnect_backoff_ms", 100),
            # The default for a Unix socket is its escaped path, which is not a valid authority.
            ("grpc.default_authority", "localhost"),
        ]
        with subprocess.Popen(serve, env={**os.environ, "AGENTD_TOKEN": token}) as process:
            try:
                with grpc.insecure_channel(f"unix:{directory}/agentd.sock", options) as channel:
                    while not os.path.exists(f"{directory}/agentd.sock"):
                        if process.poll() is not None:
                            raise Failure("DAEMON_UNREACHABLE", "it ended", "See its error.")
                        time.sleep(0.02)
                    yield Daemon(
                        SessionServiceStub(channel), (("authorization", f"Bearer {token}"),)
                    )
            finally:
                process.terminate()


def retry(call: Callable[[], Reply]) -> Reply:
    """Makes a call that is safe to repeat, until it succeeds or fails for good."""
    deadline = time.monotonic() + RETRY_SECONDS
    pause = 0.05
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            failure = Failure.of(error)
            if not failure.retryable or time.monotonic() > deadline:
                raise failure from error
        time.sleep(pause)
        pause = min(pause * 2, 1)


def create(daemon: Daemon, ref: str) -> None:
    """With a reference of our own, a repeated request cannot make a second session."""
    request = api.CreateSessionRequest(ref=ref, mode=info.MODE_RPC, idle_timeout=IDLE_TIMEOUT)
    retry(lambda: daemon.sessions.CreateSession(request, metadata=daemon.metadata))


def ask(daemon: Daemon, ref: str, text: str, key: str) -> str:
    """Sends a message, which wakes the session on this daemon, and returns the answer."""
    request = api.SendMessageRequest(ref=ref, text=text, idempotency_key=key, wait=True)
    reply = retry(lambda: daemon.sessions.SendMessage(request, metadata=daemon.metadata))
    if reply.HasField("wake_failure"):
        raise Failure(reply.wake_failure.code, reply.wake_failure.message, reply.wake_failure.fix)
    if reply.outcome == event.OUTCOME_FAILED:
        raise Failure("TURN_FAILED", reply.error, "Send it again as a new message.")
    return reply.answer


def until_released(daemon: Daemon, ref: str) -> None:
    """Returns when the daemon does not hold the session, so the store has all of it."""
    request = api.WatchSessionsRequest(filter=info.SessionFilter(prefix=ref))
    held = False
    for entry in daemon.sessions.WatchSessions(request, metadata=daemon.metadata):
        if entry.session.ref == ref:
            held = entry.kind in (api.WATCH_KIND_PRESENT, api.WATCH_KIND_CHANGED)
            if not held or not entry.session.owner:
                return
        elif entry.kind == api.WATCH_KIND_MISSED:
            held = False
        elif entry.kind == api.WATCH_KIND_SYNCED and not held:
            # It was released before the watch began.
            return
    raise Failure("DAEMON_UNREACHABLE", "the watch ended", "See the daemon's log.")


def turn(store: str, ref: str, text: str, key: str) -> None:
    """One message, from the creation of its sandbox to the deletion."""
    with sandbox(store) as daemon:
        try:
            answer = ask(daemon, ref, text, key)
        except Failure as failure:
            if failure.code != "SESSION_NOT_FOUND":
                raise
            create(daemon, ref)
            print(f"created {ref}")
            answer = ask(daemon, ref, text, key)
        print(f"answer: {answer.strip()}")
        retry(lambda: until_released(daemon, ref))
    print("deleted the sandbox")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="a directory, or s3://BUCKET/PREFIX")
    parser.add_argument("ref", help="hs1_ and up to 64 lower-case letters or digits")
    parser.add_argument("messages", nargs="+", metavar="message")
    arguments = parser.parse_args()
    try:
        for number, text in enumerate(arguments.messages, start=1):
            turn(arguments.store, arguments.ref, text, key=f"message-{number}")
    except Failure as failure:
        sys.exit(f"{failure.code}: {failure.message}. {failure.fix}")
    except OSError as error:
        sys.exit(f"cannot run a sandbox: {error}. Put agentd on PATH.")


if __name__ == "__main__":
    main()
