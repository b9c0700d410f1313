"""A relay on loopback between a Thrift client and its server, which lets a test step in at each request."""

import socket
import threading
from contextlib import suppress


class Link:
    """One client's connection."""

    def __init__(self, client, server):
        self._client, self._server = client, server
        self.outlives_client = False

    def send(self, request):
        self._server.sendall(request)

    def hang_up(self):
        with suppress(OSError):
            self._client.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, relay):
        with suppress(OSError):
            while request := self._client.recv(1 << 20):
                relay.on_request(self, request)
        # The server cancels the statements of a client that it has seen leave.
        if self.outlives_client:
            relay.closed.wait(60)
        with suppress(OSError), self._server:
            self._server.shutdown(socket.SHUT_RDWR)

    def pass_replies(self):
        with suppress(OSError):
            while reply := self._server.recv(1 << 20):
                self._client.sendall(reply)
        self.hang_up()
        self._client.close()


class Relay:
    def __init__(self, server_port, on_request=Link.send):
        self.on_request, self.closed = on_request, threading.Event()
        self._server_port, self._listener = server_port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.closed.set()
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self._server_port))
                except ConnectionError:
                    client.close()
                    continue
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                link = Link(client, server)
                threading.Thread(target=link.pass_requests, args=(self,), daemon=True).start()
                threading.Thread(target=link.pass_replies, daemon=True).start()
