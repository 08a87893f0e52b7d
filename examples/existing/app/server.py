"""A server that knows nothing of Casemate. It listens on the Unix socket that it is given."""

import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

# The code is read-only. The home directory can be written, and is kept from run to run.
VISITS = Path.home() / "visits"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        # No client can forge this field.
        client = self.headers["X-Forwarded-For"]
        count = VISITS.stat().st_size if VISITS.exists() else 0
        self.answer(f"Hello, {client}. Visits signed: {count}. POST to sign.\n")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", "0")))
        with VISITS.open("ab") as visits:
            visits.write(b".")
        print(f"signed request={self.headers['X-Request-Id']}")
        self.answer("Signed.\n")

    def answer(self, text: str) -> None:
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Casemate keeps the access log."""


if __name__ == "__main__":
    with ThreadingUnixStreamServer(sys.argv[1], Handler) as server:
        server.serve_forever()
