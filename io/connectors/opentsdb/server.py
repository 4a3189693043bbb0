"""Talking to OpenTSDB: its limits, and what its answer to a put really says."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from connectors.endpoint import Endpoint
from connectors.http import Client, DroppedError, Reply, TransientError
from transforms.errors import LoadError, quoted

Answer = Literal["details", "summary", "none"]

STOCK_BYTES = 8192
_MOST_BYTES = 1 << 20
_GZIP_LEVEL = 3  # As fast as 1 on points, and an eighth smaller. The next takes three times as long.
# The last is also what a failed look-up of a name in HBase gives.
_TRANSIENT = ("Storage exception", "Please throttle", "Timeout exception", "Write timedout", "Unexpected exception")
_ADVICE = {"Unknown metric": " Create it with `tsdb mkmetric`, or set tsd.core.auto_create_metrics."}
_reached: set[str] = set()


@dataclass(frozen=True)
class Rules:
    most_bytes: int = STOCK_BYTES
    most_tags: int = 8
    special_characters: str = ""


@dataclass(frozen=True)
class PutOptions:
    sync: bool
    sync_timeout: float
    answer: Answer
    gzip: bool
    request_bytes: int | None


@dataclass(frozen=True)
class Verdict:
    refused: dict[int, str] = field(default_factory=dict)  # The server's reasons, by a point's place in the request.
    note: str | None = None


class TooLargeError(LoadError):
    pass


class Server:
    def __init__(self, endpoint: Endpoint, options: PutOptions, connections: int) -> None:
        self._client = Client(endpoint, connections=connections)
        self._options = options
        self._headers = {"Content-Type": "application/json", **({"Content-Encoding": "gzip"} if options.gzip else {})}
        self.rules = self._ask_rules(endpoint.url)
        self.most_bytes = options.request_bytes or self.rules.most_bytes

    def body(self, points: memoryview) -> bytes:
        """From points' objects, each followed by a comma."""
        plain = b"".join([b"[", points[:-1], b"]"])
        return zlib.compress(plain, _GZIP_LEVEL, wbits=31) if self._options.gzip else plain

    def put(self, body: bytes, count: int) -> Verdict:
        """Send the same bytes until each point is confirmed or refused for good."""
        drops = 0

        def attempt() -> Verdict:
            nonlocal drops
            try:
                verdict = self._attempt(body, count, self._options.answer)
                return verdict or self._attempt(body, count, "details") or Verdict()
            except DroppedError:
                # That is all a server says to a body past its tsd.http.request.max_chunk.
                if (drops := drops + 1) >= 3 and len(body) > STOCK_BYTES:
                    raise self._too_large(body) from None
                raise

        return self._client.retried(attempt)

    def close(self) -> None:
        self._client.close()

    def _attempt(self, body: bytes, count: int, answer: Answer) -> Verdict | None:
        """None if points failed, and only the details would tell which."""
        options = self._options
        # The server looks only for a parameter's presence, so `sync=false` would turn it on.
        query: list[str] = [] if answer == "none" else [answer]
        if options.sync:
            query += ["sync", f"sync_timeout={options.sync_timeout * 1000:.0f}"]
        reply = self._client.attempt("POST", f"/api/put?{'&'.join(query)}", body=body, headers=self._headers)
        if reply.status == 413 or (reply.status == 400 and b"Chunked request not supported" in reply.body):
            raise self._too_large(body)
        if reply.status == 204:
            silent = "The server gave no counts, as OpenTSDB would, so it may have dropped points that it took."
            return Verdict(note=None if answer == "none" else silent)
        counts = reply.json()
        if reply.status not in (200, 400) or not isinstance(counts, dict) or "success" not in counts:
            if answer == "none" and reply.status == 400:
                return None
            raise LoadError(_described(reply))
        if counts["success"] == count and not counts.get("failed") and not counts.get("timeouts"):
            return Verdict()
        return self._judge(counts, body, count) if answer == "details" else None

    def _judge(self, counts: dict[str, Any], body: bytes, count: int) -> Verdict:
        errors = counts.get("errors") or []
        reasons = [str(each["error"]) for each in errors if each]
        temporary = [reason for reason in reasons if reason.startswith(_TRANSIENT)]
        # After a timeout the details can name the wrong points, so the whole request goes again.
        if temporary or counts.get("timeouts") or counts["success"] + len(reasons) != count:
            cause = f": {temporary[0][:200]}" if temporary else ""
            raise TransientError(f"OpenTSDB confirmed only {counts['success']} of {count} points{cause}.")
        by_point = {_identity(each["datapoint"]): reason for each, reason in zip(errors, reasons, strict=True)}
        sent: Sequence[Any] = json.loads(zlib.decompress(body, wbits=31) if self._options.gzip else body)
        refused = {
            place: f"OpenTSDB refused the point of {quoted(point['metric'])}: {why[:300]}.{_ADVICE.get(why, '')}"
            for place, point in enumerate(sent)
            if (why := by_point.get(_identity(point)))
        }
        if len(refused) < len(reasons):
            raise LoadError(f"OpenTSDB refused points that were not sent to it: {reasons[0][:200]}.")
        return Verdict(refused)

    def _too_large(self, body: bytes) -> TooLargeError:
        self.most_bytes = min(self.most_bytes, max(STOCK_BYTES if len(body) > STOCK_BYTES else 0, len(body) // 2))
        return TooLargeError(f"The server refuses even a request of {len(body):,} bytes as too large.")

    def _ask_rules(self, url: str) -> Rules:
        """A server that keeps its settings to itself counts as a stock one."""
        # A first contact fails for a mistake in the address, which waiting will not mend.
        patience = None if url in _reached else 1
        reply = self._client.retried(lambda: self._client.attempt("GET", "/api/config"), patience=patience)
        _reached.add(url)
        if reply.status == 401:
            raise LoadError(reply.describe())
        settings = found if isinstance(found := reply.json(), dict) else {}

        def number(name: str, otherwise: int) -> int:
            return int(stated) if (stated := str(settings.get(name)).strip()).isdecimal() else otherwise

        chunked = str(settings.get("tsd.http.request.enable_chunked")).strip().lower() in ("true", "yes", "1")
        return Rules(
            most_bytes=min(_MOST_BYTES, max(STOCK_BYTES, number("tsd.http.request.max_chunk", 0) * chunked)),
            most_tags=number("tsd.storage.max_tags", Rules.most_tags),
            special_characters=settings.get("tsd.core.tag.allow_specialchars") or "",
        )


def _identity(point: Any) -> tuple[object, ...]:
    return point["metric"], point["timestamp"], *sorted(point["tags"].items())


def _described(reply: Reply) -> str:
    error = found.get("error") if isinstance(found := reply.json(), dict) else None
    if reply.status in (400, 404) and isinstance(error, dict):
        return f"OpenTSDB answered {reply.status}: {str(error.get('message'))[:200]}."
    return reply.describe() + " That is not OpenTSDB's answer to a put. Check the address." * (reply.status < 400)
