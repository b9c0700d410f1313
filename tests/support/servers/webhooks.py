"""A server on loopback that stands where a chat tool would."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

SECRET = "T0KEN-4711"
_LONGEST_HANG = 300


@contextmanager
def receiver(*answers):
    """Gives these statuses in turn, and then the last again. For "hang" it answers a byte at a time, and never ends."""
    stop, bodies = threading.Event(), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer = answers[min(len(bodies), len(answers)) - 1]
            if answer == "hang":
                while time.monotonic() < released_at and not stop.wait(0.1):
                    self.wfile.write(b"H")
                return
            self.send_response(answer)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", "3" if answer == 429 else "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    released_at = time.monotonic() + _LONGEST_HANG
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{server.server_port}/{SECRET}", bodies=bodies, released_at=released_at
            )
        finally:
            stop.set()
            server.shutdown()
