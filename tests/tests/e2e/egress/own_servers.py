"""Uses sockets on loopback as programs do, and prints what it sees."""

import errno
import os
import select
import socket
import tempfile

for family, host in [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]:
    # A port that was only probed is free again.
    with socket.socket(family) as probe:
        probe.bind((host, 0))
        port = probe.getsockname()[1]
    server = socket.create_server((host, port), family=family)

    # An option and a watch that are set before the connect still hold after it.
    client = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    watch = select.epoll()
    watch.register(client, select.EPOLLIN)
    print(client.connect_ex((host, port)) == errno.EINPROGRESS)
    accepted, _ = server.accept()
    accepted.send(b"a")
    print(len(watch.poll()), client.recv(1), client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
    print(client.connect_ex((host, port)) in (0, errno.EISCONN), os.get_inheritable(client.fileno()))

    # Closing a socket ends its connection, and its listening.
    client.close()
    print(accepted.recv(1))
    server.close()
    print(errno.errorcode[socket.socket(family).connect_ex((host, port))])

with tempfile.TemporaryDirectory() as directory:
    server = socket.create_server(f"{directory}/socket", family=socket.AF_UNIX)
    print(socket.socket(socket.AF_UNIX).connect_ex(f"{directory}/socket"))
