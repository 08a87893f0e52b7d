"""Stands in for the shop's payment provider and its mail server, on loopback only.

It keeps its certificates and the shop's secrets in mocks.state, beside this file.
"""

import argparse
import base64
import hmac
import json
import secrets
import ssl
import subprocess
import tempfile
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import BaseRequestHandler, StreamRequestHandler, ThreadingTCPServer

LOOPBACK = "127.0.0.1"
STATE = Path(__file__).resolve().with_name("mocks.state")

# By the path of each payment's page: the event that paying there sends.
events: dict[str, bytes] = {}


class Http(BaseHTTPRequestHandler):
    def answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """`show` says all that matters."""


class PaymentApi(Http):
    """What the shop calls."""

    def do_POST(self) -> None:
        payment = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {secret('payments_key')}":
            return self.answer(401, "Wrong key\n")
        path = f"/pay/{secrets.token_hex(4)}"
        events[path] = json.dumps({"type": "payment.succeeded", **payment}).encode()
        show(f"payment opened: {payment['cents']} cents for order {payment['order']}")
        self.answer(201, json.dumps({"url": f"http://{LOOPBACK}:{page_port}{path}"}))


class PaymentPage(Http):
    """Where the customer pays. Each POST sends the webhook, so a second one is a duplicate."""

    def do_POST(self) -> None:
        if self.path not in events:
            return self.answer(404, "No such payment\n")
        body, now = events[self.path], str(int(time.time()))
        signature = hmac.digest(secret("webhook_key").encode(), f"{now}.".encode() + body, "sha256")
        headers = {"Payment-Timestamp": now, "Payment-Signature": signature.hex()}
        shop = HTTPConnection(LOOPBACK, options.shop_port, timeout=60)
        try:
            shop.request("POST", "/webhooks/payments", body, headers)
            self.answer(200, f"Paid. The shop answered {shop.getresponse().status}.\n")
        except OSError as error:
            self.answer(502, f"The shop did not answer: {error}\n")
        finally:
            shop.close()


class MailServer(StreamRequestHandler):
    """Prints each mail, and sends it nowhere."""

    def handle(self) -> None:
        login = base64.b64encode(f"\0shop\0{secret('mail_password')}".encode()).decode()
        is_logged_in = False
        recipients: list[str] = []
        self.reply("220 mock")
        while line := self.rfile.readline().decode().strip():
            if line.startswith("EHLO"):
                self.reply("250-mock\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250 AUTH PLAIN")
            elif line == "QUIT":
                return self.reply("221 bye")
            elif not is_logged_in:
                is_logged_in = line == f"AUTH PLAIN {login}"
                self.reply("235 ok" if is_logged_in else "535 wrong password")
            elif line == "DATA":
                self.reply("354 go on")
                self.take_mail(recipients)
            else:
                if line.startswith("RCPT TO:"):
                    recipients.append(line.removeprefix("RCPT TO:"))
                self.reply("250 ok")

    def take_mail(self, recipients: list[str]) -> None:
        lines = [f"mail for {' '.join(recipients)}"]
        recipients.clear()
        for line in self.rfile:
            if line == b".\r\n":
                show(*lines)
                return self.reply("250 ok")
            lines.append("  | " + line.decode().removeprefix(".").rstrip("\r\n"))

    def reply(self, text: str) -> None:
        self.wfile.write(f"{text}\r\n".encode())


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


def serve(handler: type[BaseRequestHandler], port: int, tls: ssl.SSLContext | None) -> int:
    server = Server((LOOPBACK, port), handler)
    if tls:
        # So that a silent client holds up only its own thread.
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]


def show(*lines: str) -> None:
    """A customer's text may have escape codes, which must not reach the terminal."""
    safe = ("".join(c if c.isprintable() else "?" for c in line) for line in lines)
    print("".join(f"{line}\n" for line in safe), end="", flush=True)


def secret(name: str) -> str:
    return (STATE / name).read_text()


def make_state() -> None:
    """All or nothing. The authority's key is thrown away, so it can sign nothing else."""
    new_certificate = "openssl req -x509 -days 3650 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    authority = "-subj /CN=mock-authority -keyout ca.key -out ca.pem"
    server = (
        "-subj /CN=mock-server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE"
        " -addext subjectAltName=DNS:api.payments.test,DNS:smtp.mail.test"
    )
    draft = Path(tempfile.mkdtemp(".state", dir=STATE.parent))
    for arguments in (authority, server):
        command = f"{new_certificate} {arguments}".split()
        run = subprocess.run(command, cwd=draft, capture_output=True, text=True)
        if run.returncode != 0:
            raise SystemExit(f"error: this needs OpenSSL 3, and openssl said:\n{run.stderr}")
    (draft / "ca.key").unlink()
    for name in ("payments_key", "webhook_key", "mail_password"):
        (draft / name).write_text(secrets.token_hex(16))
    draft.rename(STATE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"shop": 8080, "api": 9443, "page": 9080, "mail": 9465}.items():
        parser.add_argument(f"--{name}-port", type=int, default=default)
    options = parser.parse_args()

    if not STATE.exists():
        make_state()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(STATE / "server.pem", STATE / "server.key")
    page_port = serve(PaymentPage, options.page_port, None)
    api_port = serve(PaymentApi, options.api_port, context)
    mail_port = serve(MailServer, options.mail_port, context)
    show(f"ready: the payment API is on port {api_port} and the mail server on port {mail_port}")
    try:
        threading.Event().wait()
    except KeyboardInterrupt:
        pass
