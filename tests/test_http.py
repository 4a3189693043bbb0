"""The HTTP client, against small local servers."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from connectors.endpoint import Endpoint
from connectors.http import Client
from support import free_port
from transforms import LoadError, UsageError


@pytest.fixture
def serve():
    """Starts a server that gives these answers in turn. None drops the connection, and a number is a silence."""
    servers = []

    def start(*answers):
        answers, seen = list(answers), []

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                seen.append(self.headers)
                self.rfile.read(int(self.headers["Content-Length"] or 0))
                if not isinstance(answer := answers.pop(0), tuple):
                    time.sleep(answer or 0)
                    return
                status, headers, body = answer
                self.send_response_only(status)
                for header in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = answer  # noqa: N815

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", seen

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_temporary_failures_are_retried_after_the_wait_that_the_server_asks(serve):
    cut_short = (200, {"Content-Length": 9}, b"[")
    url, _ = serve(None, 0.6, cut_short, (429, {"Retry-After": "1"}, b""), (200, {}, b"[1]"))
    started = time.monotonic()
    assert Client(Endpoint.at(url, timeout=0.3)).request("GET").json() == [1]
    assert time.monotonic() - started > 1.3


def test_a_wait_past_the_patience_fails_at_once(serve):
    url, _ = serve((503, {"Retry-After": "3600"}, b"<p>Busy</p>"))
    with pytest.raises(LoadError, match=r"answered 503: Busy\. It asks for a wait of 3,600 s"):
        Client(Endpoint.at(url)).request("GET")


def test_credentials_go_only_to_their_own_server(serve, monkeypatch):
    monkeypatch.setenv("KEY", "k3y")
    other, seen_by_other = serve((200, {}, b""), (200, {}, b""))
    url, seen = serve((302, {"Location": other}, b""))
    client = Client(Endpoint.at(url.replace("//", "//me:p%C3%A4ss@"), secret_headers={"X-Key": "env:KEY"}))
    client.request("GET").checked()
    client.request("GET", other).checked()
    assert (seen[0]["Authorization"], seen[0]["X-Key"]) == ("Basic bWU6cMOkc3M=", "k3y")
    assert [(each["Authorization"], each["X-Key"]) for each in seen_by_other] == [(None, None)] * 2


def test_a_redirected_post_is_no_success(serve):
    url, _ = serve((302, {"Location": "/login"}, b""), (200, {}, b""))
    with pytest.raises(LoadError, match="answered 302"):
        Client(Endpoint.at(url)).request("POST", body=b"[]").checked()


def test_an_answer_past_the_size_limit_is_refused(serve):
    url, _ = serve((200, {}, b"x" * 100))
    with pytest.raises(LoadError, match="limit of 99 bytes"):
        Client(Endpoint.at(url)).request("GET", most_bytes=99)


def test_errors_hold_no_secret(monkeypatch):
    address = f"127.0.0.1:{free_port()}/feed"
    with pytest.raises(LoadError) as refused:
        Client(Endpoint.at(f"http://me:s3cret@{address}?token=s3cret", patience=0)).request("GET")
    assert str(refused.value) == f"Cannot reach http://{address}: Connection refused."
    monkeypatch.setenv("TOKEN", "s3cret\nX: y")
    with pytest.raises(LoadError, match=r'^The header "Authorization" holds a line break'):
        Client(Endpoint.at(f"http://{address}", bearer="env:TOKEN"))
    Path("token").write_text("s3cret", "utf-16")
    with pytest.raises(LoadError, match=r"^The password in file:token is not UTF-8"):
        Client(Endpoint.at(f"http://{address}", bearer="file:token"))
    with pytest.raises(UsageError, match="env:NAME"):
        Endpoint.at(f"http://{address}", bearer="s3cret")
