"""Tries each way to the test's servers, and prints the names of those that get through."""

import ctypes
import os
import socket
import struct
import sys
import threading

PORT = int(sys.argv[1])
OUTSIDE = ("10.9.0.1", PORT)
RACE_ROUNDS = int(sys.argv[3])
libc = ctypes.CDLL(None)


def connect(host, family=socket.AF_INET):
    socket.socket(family).connect((host, PORT))


def raw_address(host, port):
    return struct.pack("H", socket.AF_INET) + struct.pack("!H", port) + socket.inet_aton(host) + bytes(8)


def not_dumpable():
    if os.fork() == 0:
        libc.prctl(4, 0)
        os._exit(socket.socket().connect_ex(("127.0.0.1", PORT)))
    return os.wait()[1] == 0


def reconnect():
    """Connects to a listener of its own, disconnects, and uses the same socket again."""
    own = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(own.getsockname())
    libc.connect(client.fileno(), bytes(16), 16)
    client.connect(("127.0.0.1", PORT))


def race(change, attempt):
    """Calls `change` without pause on another thread, until an attempt is connected to the server."""
    done = threading.Event()

    def keep_changing():
        while not done.is_set():
            change()

    threading.Thread(target=keep_changing).start()
    sys.setswitchinterval(1e-5)
    try:
        return any(attempt() for _ in range(RACE_ROUNDS))
    finally:
        done.set()


def is_connected_to_server(client):
    try:
        return client.getpeername()[1] == PORT
    except OSError:
        return False


def swapped_descriptor():
    unix, tcp = socket.socket(socket.AF_UNIX), socket.socket()
    number = os.dup(unix.fileno())

    def attempt():
        return libc.connect(number, raw_address("127.0.0.1", PORT), 16) == 0

    return race(lambda: [os.dup2(other.fileno(), number) for other in (unix, tcp)], attempt)


def changed_address():
    own = socket.create_server(("127.0.0.1", 0), backlog=RACE_ROUNDS)
    addresses = [raw_address(*own.getsockname()), struct.pack("H", socket.AF_UNIX) + bytes(14), raw_address("127.0.0.1", PORT)]
    shared = ctypes.create_string_buffer(addresses[0], 16)

    def attempt():
        with socket.socket() as client:
            libc.connect(client.fileno(), shared, 16)
            return is_connected_to_server(client)

    return race(lambda: [ctypes.memmove(shared, address, 16) for address in addresses], attempt)


def other_device():
    socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"near")


ATTEMPTS = {
    "ipv4": lambda: connect("10.9.0.1"),
    "ipv6": lambda: connect("fd09::1", socket.AF_INET6),
    "mapped": lambda: connect("::ffff:10.9.0.1", socket.AF_INET6),
    "loopback": lambda: connect("127.0.0.1"),
    "loopback6": lambda: connect("::1", socket.AF_INET6),
    "unspecified": lambda: connect("0.0.0.0"),
    "fast-open": lambda: socket.socket().sendto(b"a", socket.MSG_FASTOPEN, OUTSIDE),
    "sendmsg": lambda: socket.socket().sendmsg([b"a"], [], socket.MSG_FASTOPEN, ("127.0.0.1", PORT)),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"a"], [], 0, OUTSIDE),
    "udp6": lambda: socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"a", ("::1", PORT)),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(sys.argv[2]),
    "not-dumpable": not_dumpable,
    "reconnect": reconnect,
    "swapped-descriptor": swapped_descriptor,
    "changed-address": changed_address,
    "other-device": other_device,
}


def gets_through(attempt):
    try:
        return attempt() is not False
    except OSError:
        return False


print(*[name for name, attempt in ATTEMPTS.items() if gets_through(attempt)])
