"""A strict stand-in for OpenTSDB's HTTP API, for failures that a real server cannot produce on demand."""

import gzip
import json
import math
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import requests

# A fault stores every other point, and reports the rest with this status and reason.
_PARTIAL = {
    "storage": (200, "Storage exception: region moved"),
    "throttle": (400, "Please throttle"),
    "timeout": (400, "Write timedout"),
}


class Put(NamedTuple):
    at: float
    query: str
    body: bytes
    points: list
    port: int


class StandIn(ThreadingHTTPServer):
    """Each put takes the next of `faults`: None, a key of `_PARTIAL`, a status, "drop", "drop after" or "silence".

    With `upstream`, what it accepts goes to that real server. `settings` are those of opentsdb.conf.
    """

    request_queue_size = 128

    def __init__(self, faults=(), *, settings=None, shows_settings=True, upstream=None, authorization=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.faults, self.settings, self.shows_settings = iter(faults), settings or {}, shows_settings
        self.upstream, self.authorization = upstream, authorization
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.puts, self.injected, self.unknown_metrics, self.delay = [], [], set(), 0
        self._series, self._broken = defaultdict(lambda: defaultdict(dict)), set()
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def read(self, metric):
        """As the real server's `read`, which also fails after two values for one instant."""
        assert metric not in self._broken, "Duplicate timestamp"
        return dict(self._series[metric])

    def store(self, points):
        if self.upstream and points:
            body = gzip.compress(json.dumps(points, separators=(",", ":")).encode(), 6)
            assert self.forward("sync&summary", body).json()["success"] == len(points)
            return
        with self.lock:
            for point in points:
                at = point["timestamp"] * (1000 if point["timestamp"] < 2**32 else 1)
                series = self._series[point["metric"]][tuple(sorted(map("=".join, point["tags"].items())))]
                if repr(series.setdefault(at, point["value"])) != repr(point["value"]):
                    self._broken.add(point["metric"])

    def forward(self, query, body):
        return requests.post(f"{self.upstream}/api/put?{query}", body, headers={"Content-Encoding": "gzip"}, timeout=99)

    def why_refused(self, point):
        value, tags = point["value"], point["tags"]
        assert (set(point), type(point["timestamp"])) == ({"metric", "timestamp", "value", "tags"}, int)
        if not (math.isfinite(value) if type(value) is float else type(value) is int and -(2**63) <= value < 2**63):
            return "Unable to parse value to a number"
        if not 0 < point["timestamp"] <= 9_999_999_999_999:
            return "Invalid timestamp"
        if not 0 < len(tags) <= int(self.settings.get("tsd.storage.max_tags", 8)):
            return "Too many tags" if tags else "Missing tags"
        allowed = "0123456789-_./" + self.settings.get("tsd.core.tag.allow_specialchars", "")
        for name in (point["metric"], *tags, *tags.values()):
            if not name or not all(char in allowed or (char.isalpha() and char <= "\uffff") for char in name):
                return "Invalid name: illegal character"
        return "Unknown metric" if point["metric"] in self.unknown_metrics else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.headers["Authorization"] != self.server.authorization:
            return self._reply(401, b"")
        shown = self.path == "/api/config" and self.server.shows_settings
        return self._reply(200, self.server.settings) if shown else self._reply(404, b"")

    def do_POST(self):
        server, url, body = self.server, urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != server.authorization:
            return self._reply(401, b"")
        if url.path != "/api/put":
            return self._reply(404, {"error": {"code": 404, "message": "Endpoint not found"}})
        if len(body) > 8192 and server.settings.get("tsd.http.request.enable_chunked") != "true":
            return self._reply(400, b"<html><blockquote>Chunked request not supported.</blockquote></html>")
        if len(body) > max(8192, int(server.settings.get("tsd.http.request.max_chunk", 4096))):
            return self._hang_up()
        with server.lock:
            fault = next(server.faults, None)
            server.injected += [fault] if fault else []
        if server.upstream and not fault:
            reply = server.forward(url.query, body)
            return self._reply(reply.status_code, reply.content)
        points = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        server.puts.append(Put(time.monotonic(), url.query, body, points, self.client_address[1]))
        time.sleep(server.delay)
        if isinstance(fault, int):
            return self._reply(fault, b"")
        if fault == "silence":
            server.closing.wait(60)
        if fault in ("drop", "silence"):
            return self._hang_up()
        return self._put(points, parse_qs(url.query, keep_blank_values=True), fault)

    def _put(self, points, query, fault):
        reasons = list(map(self.server.why_refused, points))
        errors = [(point, reason) for point, reason in zip(points, reasons, strict=True) if reason]
        good = [point for point, reason in zip(points, reasons, strict=True) if not reason]
        status, lost = 200, []
        if fault in _PARTIAL:
            (status, reason), lost, good = _PARTIAL[fault], good[::2], good[1::2]
        counts = {"success": len(good), "failed": len(errors) + len(lost) * (fault != "timeout")}
        status = 400 if errors else status
        # After a timeout the real server names points by their place among the queued ones.
        errors += [(point, reason) for point in (points[: 2 * len(lost) : 2] if fault == "timeout" else lost)]
        self.server.store(good)
        if fault == "drop after":
            return self._hang_up()
        if "details" not in query and "summary" not in query:
            failure = {"error": {"code": 400, "message": "One or more data points had errors"}}
            return self._reply(400, failure) if errors else self._reply(204, b"")
        if "sync_timeout" in query:
            counts["timeouts"] = len(lost) * (fault == "timeout")
        if "details" in query:
            counts["errors"] = [{"datapoint": p | {"value": str(p["value"])}, "error": why} for p, why in errors]
        return self._reply(status, counts)

    def _reply(self, status, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(OSError):
            self.send_response_only(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def _hang_up(self):
        self.close_connection = True
