"""A loopback relay in front of one of the tests' servers, which can lose a reply."""

import contextlib
import re
import select
import socket
import threading


class Relay:
    def __init__(self, url):
        port = re.search(r"127\.0\.0\.1:(\d+)", url)[1]
        self._server = ("127.0.0.1", int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{port}", f":{self._listener.getsockname()[1]}")
        self._marker = None
        self.lost = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply_to(self, marker):
        """The next request with these bytes reaches the server, whose answer then ends the connection."""
        self._marker = marker

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        doomed = False
        with contextlib.suppress(OSError), client, socket.create_connection(self._server) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                if source is server and doomed:
                    self.lost += 1
                    return
                if source is client and self._marker and self._marker in data:
                    doomed, self._marker = True, None
                (server if source is client else client).sendall(data)
