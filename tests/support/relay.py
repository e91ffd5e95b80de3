"""Passes Kafka's protocol on to a broker of the tests, and counts the requests."""

import socket
import socketserver
import threading
from collections import Counter
from contextlib import contextmanager, suppress

METADATA, LIST_OFFSETS = 3, 2


@contextmanager
def counting_requests(broker):
    """Yields a Counter by API key, for clients of 127.0.0.1:`broker.relay_port`."""
    seen = Counter()

    def answer(upstream, client):
        with suppress(OSError):
            while data := upstream.recv(2**16):
                client.sendall(data)

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            host, port = broker.counted_address.split(":")
            with suppress(OSError), socket.create_connection((host, int(port))) as upstream:
                threading.Thread(target=answer, args=(upstream, self.request), daemon=True).start()
                while size := self.rfile.read(4):
                    request = self.rfile.read(int.from_bytes(size))
                    seen[int.from_bytes(request[:2])] += 1
                    upstream.sendall(size + request)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    with Server(("127.0.0.1", broker.relay_port), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield seen
        finally:
            server.shutdown()
