"""The calls of GridDB's Web API."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from connectors.endpoint import Endpoint
from connectors.http import Client, Reply, has_transient_status
from connectors.secrets import SecretReference
from transforms.errors import LoadError, UsageError, quoted

_HEADERS = {"Content-Type": "application/json; charset=UTF-8"}
_SHORT_URL = re.compile(r"griddb(?:\+(https?))?://([^/]+)/([^/]+)/([^/]+)(?:/([^/]+))?/?", re.IGNORECASE)
# The Web API documents no other names for containers, and these need no escaping in a path or a query.
_NAME = re.compile(r"\w[\w=.-]*", re.ASCII)
_PRECISIONS = {"MICROSECOND": "TIMESTAMP(6)", "NANOSECOND": "TIMESTAMP(9)"}
_PERMANENT_CODES = (0, 145006, 145009, 145023)
# A refusal that is about the size of a request or of its answer.
_TOO_MUCH = re.compile(rb"Too many (result|rows data)|\"errorCode\" ?: ?1043\b")


@dataclass(frozen=True)
class Address:
    endpoint: Endpoint
    container: str

    @classmethod
    def at(cls, url: str, container: str | None, password: SecretReference | None, verify: bool | str) -> Self:
        if short := _SHORT_URL.fullmatch(url):
            scheme, host, cluster, database, named = short.groups()
            url, container = f"{scheme or 'http'}://{host}/griddb/v2/{cluster}/dbs/{database}", named or container
        elif not re.fullmatch(r"https?://.+/dbs/[^/]+/?", url):
            raise UsageError(
                "GridDB's address is that of its Web API: griddb://user@host:8081/CLUSTER/DATABASE, "
                "with griddb+https:// for TLS, or in full, http://user@host:8081/griddb/v2/CLUSTER/dbs/DATABASE."
            )
        if not _NAME.fullmatch(name := container or ""):
            raise UsageError(f"A container's name has ASCII letters, digits and _-.=, unlike {quoted(name)}.")
        return cls(Endpoint.at(url.rstrip("/"), password=password, verify=verify, timeout=300), name)


@dataclass(frozen=True)
class Container:
    columns: Mapping[str, str]  # Types by name. A time's precision is spelled as in TIMESTAMP(6).
    key: str | None  # Its first column.
    is_time_series: bool = False
    has_composite_key: bool = False  # The Web API does not tell of which columns.


class TooMuchError(LoadError):
    """Fewer rows at a time may pass."""


class Api:
    def __init__(self, address: Address) -> None:
        self._client = Client(address.endpoint)
        self._name = address.container
        try:
            # One attempt, since waiting does not mend a mistake in the address.
            self._client.attempt("GET", "/checkConnection", headers=_HEADERS).checked()
        except LoadError as error:
            raise LoadError(f"Cannot connect to GridDB's Web API: {error}") from None

    def describe(self) -> Container | None:
        reply = self._request("GET", f"/containers/{self._name}/info")
        if reply.status == 404:
            return None
        if reply.status == 500:
            return Container(_types(self.select("select * limit 1")["columns"]), None, has_composite_key=True)
        if "columns" not in (info := _details(reply.checked())):
            raise LoadError(f"{reply.describe()} That is not how GridDB's Web API answers. Check the address.")
        columns = _types(info["columns"])
        return Container(columns, next(iter(columns)) if info["rowkey"] else None, "TIME" in info["container_type"])

    def create(self, container: Container) -> bool:
        """False if another worker was first."""
        precisions = {spelled: name for name, spelled in _PRECISIONS.items()}
        definition = {
            "container_name": self._name,
            "container_type": "TIME_SERIES" if container.is_time_series else "COLLECTION",
            "rowkey": container.key is not None,
            "columns": [
                {"name": name, "type": "TIMESTAMP", "timePrecision": precisions[kind]}
                if kind in precisions
                else {"name": name, "type": kind}
                for name, kind in container.columns.items()
            ],
        }
        reply = self._request("POST", "/containers", json.dumps(definition).encode())
        return reply.status != 409 and bool(reply.checked())

    def put(self, rows: bytes, count: int) -> str | None:
        """Returns the reason, if the server refuses the rows."""
        reply = self._request("PUT", f"/containers/{self._name}/rows", rows)
        if reply.status in (400, 413):
            return str(_details(reply).get("errorMessage") or reply.describe())
        if (confirmed := _details(reply.checked()).get("count")) != count:
            raise LoadError(f"GridDB was sent {count:,} rows, but confirmed {confirmed}.")
        return None

    def select(self, statement: str) -> dict[str, Any]:
        """By TQL, because the call for rows fails on a container named like `order` or `a-b`."""
        reply = self._request("POST", "/tql", json.dumps([{"name": self._name, "stmt": statement}]).encode())
        if reply.status == 400 and _TOO_MUCH.search(reply.body):
            raise TooMuchError(f"A row of {self._name} is larger than the Web API's maxResponseSize.")
        answer: dict[str, Any] = reply.checked().json()[0]
        return answer

    def close(self) -> None:
        self._client.close()

    def _request(self, method: str, path: str, body: bytes | None = None) -> Reply:
        return self._client.request(method, path, body=body, headers=_HEADERS, is_transient=_is_transient)


def _is_transient(reply: Reply) -> bool:
    """The Web API answers 500 both when the database is down and to some requests that can never pass."""
    return has_transient_status(reply) and not (
        reply.status == 500 and _details(reply).get("errorCode") in _PERMANENT_CODES
    )


def _details(reply: Reply) -> dict[str, Any]:
    return details if isinstance(details := reply.json(), dict) else {}


def _types(columns: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    return {each["name"]: _PRECISIONS.get(each.get("timePrecision") or "", each["type"]) for each in columns}
