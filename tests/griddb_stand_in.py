"""A stand-in for GridDB's Web API 5.8 on GridDB 5.9, which has no package to install.

It refuses what the real one refuses, and bends what the real one bends, so that a missing guard shows as a wrong value.
"""

import base64
import json
import math
import operator
import re
import struct
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER, PASSWORD, CLUSTER = "admin", "mypassword", "defaultCluster"
_NAME = re.compile(r"[A-Za-z0-9_./=-]+")
_BITS = {"BYTE": 8, "SHORT": 16, "INTEGER": 32, "LONG": 64}
_DIGITS = {"MILLISECOND": 3, "MICROSECOND": 6, "NANOSECOND": 9}
_TYPES = {*_BITS, "BOOL", "STRING", "FLOAT", "DOUBLE", "TIMESTAMP", "BLOB", "GEOMETRY", "STRING_ARRAY", "INTEGER_ARRAY"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TQL = re.compile(
    r'select \*(?: where (?P<where>.+?))?(?: order by "(?P<sort>[^"]+)"(?P<down> desc)?)?'
    r"(?: limit (?P<limit>\d+)(?: offset (?P<offset>\d+))?)?"
)
_CONDITION = re.compile(r""""([^"]+)" (?:is null|([<>]=?|=) (?:(-?\d+)|TIMESTAMP(_US|_NS)?\('([^']+)'\)|'([^']*)'))""")
_OPERATORS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">": operator.gt, ">=": operator.ge}


class RefusalError(Exception):
    """Its arguments are the HTTP status, the error code and the message."""


def _lenient_time(text):
    """Java's SimpleDateFormat: the fraction counts milliseconds, and a day past the month's end rolls over."""
    parts = re.match(r"(\d+)-(\d+)-(\d+)T(\d+):(\d+):(\d+)\.(\d+)Z", text).groups()
    year, month, day, hour, minute, second, count = map(int, parts)
    moment = datetime(year, month, 1, tzinfo=UTC) + timedelta(day - 1, second, 0, count, minute, hour)
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def _precise_time(text, digits=9):
    whole, fraction, zone = re.fullmatch(r"(.{19})(?:\.((?:\d{3}){1,3}))?(Z|[+-]\d\d:\d\d)", text).groups()
    seconds = (datetime.fromisoformat(whole + zone) - _EPOCH) // timedelta(seconds=1)
    return seconds * 10**9 + int((fraction or "")[:digits].ljust(9, "0"))


def _stored(value, column):
    kind = column["type"]
    if kind.endswith("_ARRAY") and isinstance(value, list):
        return [_stored(item, {"type": kind.removesuffix("_ARRAY")}) for item in value]
    if isinstance(value, dict | list) or (isinstance(value, bool) and kind != "BOOL"):
        raise ValueError
    if kind == "BOOL":
        return str(value).lower() == "true"
    if kind == "STRING":
        return str(value).encode(errors="replace").decode()
    if kind in _BITS and -(2 ** (_BITS[kind] - 1)) <= int(str(value)) < 2 ** (_BITS[kind] - 1):
        return int(value)
    if kind in ("FLOAT", "DOUBLE") and not math.isinf(float(value)) and value != "nan":
        return float(value) if kind == "DOUBLE" else struct.unpack("f", struct.pack("f", float(value)))[0]
    if kind == "TIMESTAMP":
        digits = _DIGITS[column["timePrecision"]]
        return _lenient_time(value) if digits == 3 else _precise_time(value, digits)
    if kind == "BLOB":
        return base64.b64decode(re.sub("[^A-Za-z0-9+/]", "", value) + "==")
    if kind == "GEOMETRY" and re.fullmatch(r"(POINT|LINESTRING|POLYGON) ?\([-\d .,()]+\)", value):
        return value
    raise ValueError


def _shown(value, column):
    kind = column["type"]
    if value is None:
        return None
    if kind == "TIMESTAMP":
        fraction = f"{value % 10**9:09}"[: _DIGITS[column["timePrecision"]]]
        return f"{_EPOCH + timedelta(seconds=value // 10**9):%Y-%m-%dT%H:%M:%S}.{fraction}Z"
    if kind in ("FLOAT", "DOUBLE") and math.isnan(value):
        return "NaN"
    if kind == "FLOAT":
        return next(short for n in range(1, 10) if _stored(short := float(f"{value:.{n}g}"), column) == value)
    return base64.b64encode(value).decode() if kind == "BLOB" else value


class Container:
    def __init__(self, definition):
        if set(definition) - {"container_name", "container_type", "rowkey", "columns"} or not definition["columns"]:
            raise RefusalError(400, 0, "Mapping JSON data error")
        self.name, self.kind = definition["container_name"], definition["container_type"]
        self.key_columns, self.not_null, self.rows = int(definition["rowkey"]), set(), {}
        self.columns = [
            {"timePrecision": "MILLISECOND", **each} if each["type"] == "TIMESTAMP" else each
            for each in definition["columns"]
        ]
        names, first = [each["name"].lower() for each in self.columns], self.columns[0]
        if any(set(each) - {"name", "type", "timePrecision"} or each["type"] not in _TYPES for each in self.columns):
            raise RefusalError(400, 0, "Mapping JSON data error")
        if not all(map(_NAME.fullmatch, [self.name, *names])) or len(set(names)) < len(names):
            raise RefusalError(400, 145007, "Illegal character found")
        if self.key_columns and first["type"] not in ("STRING", "INTEGER", "LONG", "TIMESTAMP"):
            raise RefusalError(500, 145009, "Unsupported key type")
        if self.kind == "TIME_SERIES" and not (self.key_columns and first.get("timePrecision") == "MILLISECOND"):
            raise RefusalError(500, 145023, "Illegal key for time series")

    def info(self):
        if self.key_columns > 1:
            raise RefusalError(500, 0, "This method cannot be used for composite row key")
        columns = [{**each, "index": []} for each in self.columns]
        keyed = bool(self.key_columns)
        return {"container_name": self.name, "container_type": self.kind, "rowkey": keyed, "columns": columns}

    def put(self, rows):
        if not rows or any(len(row) != len(self.columns) for row in rows):
            raise RefusalError(400, 0, "Row data is invalid")
        for row in [self._converted(row) for row in rows]:
            for value, column in zip(row, self.columns, strict=True):
                too_long = column["type"] == "STRING" and len((value or "").encode()) > 31_744
                if too_long or (column["type"] == "TIMESTAMP" and (value or 0) < 0):
                    raise RefusalError(400, 60079, "Row data is invalid")  # The rows before it stay.
            self.rows[tuple(row[: self.key_columns]) or len(self.rows)] = row
        return {"count": len(rows)}

    def _converted(self, row):
        stored = []
        for place, (value, column) in enumerate(zip(row, self.columns, strict=True)):
            if value is None and (place < self.key_columns or column["name"] in self.not_null):
                raise RefusalError(400, 0, "Null is not allowed")
            if isinstance(value, str) and "\0" in value:
                raise RefusalError(500, 145006, "Illegal '\\0' character found")
            try:
                stored.append(None if value is None else _stored(value, column))
            except (ValueError, TypeError, AttributeError, OverflowError):
                raise RefusalError(
                    400, 0, f"The specified data cannot be converted to {column['type']} type."
                ) from None
        return stored

    def select(self, statement, max_limit):
        query = _TQL.fullmatch(statement)
        if query is None:
            raise RefusalError(400, 151001, "Syntax error")
        rows = list(self.rows.values())
        for condition in query["where"].split(" and ") if query["where"] else ():
            rows = list(filter(self._test(condition), rows))
        if query["sort"]:
            rows.sort(key=operator.itemgetter(self._place(query["sort"])), reverse=bool(query["down"]))
        offset, limit = int(query["offset"] or 0), min(int(query["limit"] or max_limit), max_limit)
        results = [list(map(_shown, row, self.columns)) for row in rows[offset : offset + limit]]
        return {"columns": self.columns, "results": results, "offset": offset, "limit": limit, "total": len(rows)}

    def _test(self, condition):
        if not (parts := _CONDITION.fullmatch(condition)):
            raise RefusalError(400, 151001, "Syntax error")
        name, comparison, number, unit, time, text = parts.groups()
        place = self._place(name)
        if comparison is None:
            return lambda row: row[place] is None
        if self.columns[place]["type"] == "STRING" and comparison != "=":
            raise RefusalError(400, 150018, "Binary operation is not defined for the types STRING and STRING")
        value = int(number) if number else _precise_time(time, {None: 3, "_US": 6, "_NS": 9}[unit]) if time else text
        return lambda row: row[place] is not None and _OPERATORS[comparison](row[place], value)

    def _place(self, name):
        names = [each["name"].lower() for each in self.columns]
        if name.lower() not in names:
            raise RefusalError(400, 150012, "No such column")
        return names.index(name.lower())


class StandIn(ThreadingHTTPServer):
    """`with StandIn() as server:` serves at `server.url`. `before` sees each request first, and may refuse it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://{USER}@127.0.0.1:{self.server_port}/griddb/v2/{CLUSTER}/dbs/public"
        self.containers, self.lock = {}, threading.RLock()
        self.max_limit, self.max_bytes = 1_000_000, 20 << 20
        self.before = lambda method, path, body: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, method, path, body, size):
        self.before(method, path, body)
        match method, path.split("/"):
            case "GET", ["checkConnection"]:
                return 200, None
            case "POST", ["containers"]:
                if body["container_name"].lower() in self.containers:
                    raise RefusalError(409, 0, "Container already existed")
                self.containers[body["container_name"].lower()] = Container(body)
                return 201, None
            case "DELETE", ["containers"]:
                self.containers = {name: each for name, each in self.containers.items() if each.name not in body}
                return 204, None
            case "GET", ["containers", name, "info"]:
                return 200, self._container(name).info()
            case "PUT", ["containers", name, "rows"]:
                if size > self.max_bytes:
                    raise RefusalError(400, 0, "Too many rows data")
                return 200, self._container(name).put(body)
            case "POST", ["tql"]:
                results = [self._container(each["name"]).select(each["stmt"], self.max_limit) for each in body]
                if len(json.dumps(results)) > self.max_bytes:
                    raise RefusalError(400, 0, "Too many result")
                return 200, results
        raise RefusalError(404, 0, "Not found")

    def _container(self, name):
        if name.lower() not in self.containers:
            raise RefusalError(404, 0, "Container not existed")
        return self.containers[name.lower()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        try:
            status, answer = self._answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except RefusalError as refusal:
            status, code, message = refusal.args
            answer = {"version": "v2", "errorCode": code, "errorMessage": message}
        data = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json;charset=UTF-8")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _answer(self, data):
        if not (place := re.fullmatch(r"/griddb/v2/([^/]+)/dbs/([^/]+)/(.+)", self.path)):
            raise RefusalError(404, 0, "Not found")
        if place[1] != CLUSTER:
            raise RefusalError(400, 0, "Cluster not found")
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != login or place[2] != "public":
            raise RefusalError(401, 10005, "Invalid user name or password")
        if data and not self.headers.get("Content-Type", "").startswith("application/json"):
            raise RefusalError(415, 0, "Unsupported media type")
        try:
            body = json.loads(data or "null", parse_float=Decimal, parse_constant=int)
        except ValueError:
            raise RefusalError(400, 0, "Mapping JSON data error") from None
        with self.server.lock:
            return self.server.answer(self.command, place[3], body, len(data))

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def log_message(self, *_):
        pass
