"""Requests to HTTP servers: timeouts, retries, credentials and TLS."""

import json
import re
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from io import BytesIO
from typing import IO, Any, TypeVar

import requests
import tenacity
from requests.adapters import HTTPAdapter
from requests.utils import select_proxy

from connectors import retries
from connectors.endpoint import Endpoint, shown
from connectors.monitor import monitor
from transforms.errors import LoadError

T = TypeVar("T")

TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_LONGEST_EXCERPT = 200


class TransientError(LoadError):
    """Waiting may mend it."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class DroppedError(TransientError):
    """The connection was made, and ended without a whole answer."""


@dataclass(frozen=True)
class Reply:
    url: str  # After redirects. It may hold a token, so messages use `shown(url)`.
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        """None if the body is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None

    def describe(self) -> str:
        words = re.sub(r"(?s)<(style|script).*?</\1>|<[^<>]*>", " ", self.body[:4096].decode(errors="replace")).split()
        # A refusal may quote the credentials, or the address with its token.
        excerpt = "" if self.status in (401, 403) else re.sub(r"\?\S+", "", " ".join(words))[:_LONGEST_EXCERPT]
        printable = "".join(filter(str.isprintable, excerpt)).rstrip(".")
        advice = " Check the user and password, or the token." if self.status in (401, 403) else ""
        return f"{shown(self.url)} answered {self.status}{': ' * bool(printable)}{printable}.{advice}"

    def checked(self) -> "Reply":
        if self.status >= 300:
            raise LoadError(self.describe())
        return self

    def retry_after(self) -> float:
        stated = self.headers.get("Retry-After", "").strip()
        if stated.isdecimal():
            return float(stated)
        return mktime_tz(date) - time.time() if (date := parsedate_tz(stated)) else 0


def has_transient_status(reply: Reply) -> bool:
    return reply.status in TRANSIENT_STATUSES


class Client:
    """Keeps connections to one server alive, for any number of threads. Make it on the worker: it reads the secrets."""

    def __init__(self, endpoint: Endpoint, *, connections: int = 1) -> None:
        self._endpoint = endpoint
        self._session = _Session(endpoint)
        self._prepare_once = lru_cache(16)(self._prepare)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=connections))

    def request(self, method: str, url: str = "", **options: Any) -> Reply:
        """`attempt`, repeated after temporary failures. Use `checked()` on the reply to refuse the other ones."""
        return self.retried(lambda: self.attempt(method, url, **options))

    def retried(self, action: Callable[[], T], *, patience: float | None = None) -> T:
        """Repeat after each `TransientError`, waiting at least as long as the server asks."""
        if patience is None:
            patience = retries.PATIENCE_SECONDS if self._endpoint.patience is None else self._endpoint.patience
        return _retrying(patience)(action)

    def attempt(
        self,
        method: str,
        url: str = "",
        *,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        is_transient: Callable[[Reply], bool] = has_transient_status,
        most_bytes: int = 256 << 20,
        into: IO[bytes] | None = None,
    ) -> Reply:
        """One request. `url` is whole, or else is added to the endpoint's. `most_bytes` counts decompressed bytes.

        With `into`, the body of a success replaces what that file holds, and the reply has none.
        """
        endpoint = self._endpoint
        url = url if re.match(r"(?i)https?://", url) else endpoint.url + url
        try:
            with self._send(method, url, body, headers) as response:
                content = _read(response, most_bytes, into if response.status_code < 300 else None)
                reply = Reply(response.url, response.status_code, response.headers, content)
        except (OSError, ValueError) as error:
            raise _explain(error, shown(url), endpoint.timeout) from None
        if is_transient(reply):
            asked = f" It asks for a wait of {seconds:,.0f} s." if (seconds := reply.retry_after()) >= 1 else ""
            raise TransientError(reply.describe() + asked, seconds)
        return reply

    def close(self) -> None:
        self._session.close()

    def _send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str] | None) -> requests.Response:
        # Building a request costs more than sending it, and a sink's requests differ only in their bodies.
        prepare = self._prepare if body is None else self._prepare_once
        template, settings = prepare(method, url, tuple((headers or {}).items()))
        request = template.copy()
        request.prepare_body(body, None)
        # Only the session follows redirects. A redirected POST would lose its body, and still succeed.
        sender = self._session if method == "GET" else self._session.get_adapter(url)
        return sender.send(request, timeout=self._endpoint.timeout, **settings)

    def _prepare(
        self, method: str, url: str, headers: tuple[tuple[str, str], ...]
    ) -> tuple[requests.PreparedRequest, Any]:
        """Also the proxies and certificates, which the environment has a say in."""
        session, endpoint = self._session, self._endpoint
        request = session.prepare_request(requests.Request(method, url, dict(headers)))
        settings = session.merge_environment_settings(url, {}, True, endpoint.verify, endpoint.certificate)
        # Each request would look for the CAs' file, even where no TLS can come into it.
        is_plain = method != "GET" and url.startswith("http:") and not select_proxy(url, settings["proxies"])
        return request, {**settings, "verify": True} if is_plain else settings


class _Session(requests.Session):
    """Gives the credentials to the endpoint's own server only, wherever a redirect or a link leads."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self._home = endpoint.url
        self._own_headers = endpoint.resolved_headers()
        self.auth = self._authorize

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.should_strip_auth(self._home, request.url or ""):
            for name in self._own_headers:
                request.headers.pop(name, None)
        else:
            request.headers.update(self._own_headers)
        return request

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        self._authorize(prepared_request)


@lru_cache
def _retrying(patience: float) -> tenacity.Retrying:
    """Threads may share it, since it keeps each call's state apart."""
    policy = retries.retrying(lambda error: isinstance(error, TransientError))

    def wait(state: Any) -> float:
        return float(max(policy.wait(state), state.outcome.exception().retry_after))

    stop = tenacity.stop_before_delay(patience) | tenacity.stop_when_event_set(monitor.stopped)
    return policy.copy(wait=wait, stop=stop)


def _read(response: requests.Response, most_bytes: int, into: IO[bytes] | None) -> bytes:
    memory = BytesIO()
    file = into or memory
    file.seek(0)
    file.truncate()
    for part in response.iter_content(1 << 16):
        file.write(part)
        if file.tell() > most_bytes:
            raise LoadError(f"{shown(response.url)} sent more than the limit of {most_bytes:,} bytes.")
    return memory.getvalue()


def _explain(error: Exception, place: str, timeout: float) -> LoadError:
    """The library's own messages quote the whole URL, with any token in it."""
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    if isinstance(cause, ssl.SSLCertVerificationError):
        return LoadError(f"The certificate of {place} is not trusted: {cause.verify_message}. Name its CA's file.")
    if isinstance(cause, TimeoutError):
        return TransientError(f"{place} did not answer within {timeout:g} s.")
    dropped = ConnectionResetError | BrokenPipeError | ssl.SSLEOFError
    if isinstance(cause, dropped) or isinstance(error, requests.exceptions.ChunkedEncodingError):
        return DroppedError(f"{place} closed the connection without a whole answer.")
    message = f"Cannot reach {place}: {getattr(cause, 'strerror', None) or type(error).__name__}."
    is_transient = isinstance(error, requests.ConnectionError) and not isinstance(cause, ssl.SSLError)
    return TransientError(message) if is_transient else LoadError(message)
