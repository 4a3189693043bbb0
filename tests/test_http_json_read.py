"""HttpJsonRead, against a local web server."""

import gzip
import json
import signal
import subprocess
import threading
import time
from decimal import Decimal

import pytest

from connectors import HttpJsonRead, SqlWrite
from sql_databases import SqlDatabase
from support import collect, command, counts, free_port, pipeline, run_command, run_page
from transforms import LoadError, Rejects, UsageError
from web import Web

DATABASE = "sqlite:///test.db"


@pytest.fixture
def web():
    with Web() as server:
        yield server


def ids(urls, **options):
    return [
        each for batch, _ in HttpJsonRead(urls, **options).batches() if len(batch) for each in batch["id"].to_pylist()
    ]


def load(urls, read=None, limit=0, **options):
    sink = SqlWrite(DATABASE, "t", rejects=Rejects(limit), **{"raise_on_refusal": False} | options)
    with pipeline(workers=1) as p:
        summaries = collect((p | HttpJsonRead(urls, batched=True, sink=sink, **read or {}) | sink).summary)
    return summaries[0]


def test_objects_arrays_and_lines_give_dicts_with_their_location(web):
    web.pages = {
        "/one": b'{"id": 1, "deep": {"price": 1.10}}',
        "/many": (200, {"Content-Encoding": "gzip"}, gzip.compress(b'\xef\xbb\xbf[{"id": 2}, {"id": 3}]')),
        "/lines": b'{"id": 4}\n{"id": 5}\n',
        "/none": [],
    }
    with pipeline() as p:
        rows = collect(p | HttpJsonRead({path[1:]: web.url + path for path in web.pages}, location_column="at"))
    assert rows[0] == {"id": 1, "deep": {"price": Decimal("1.10")}, "at": "one"}
    assert [(row["id"], row["at"]) for row in rows[1:]] == [(2, "many"), (3, "many"), (4, "lines"), (5, "lines")]


def test_fifty_locations_are_asked_at_once(web):
    all_waiting = threading.Barrier(50, timeout=20)

    def answer(query):
        all_waiting.wait()
        return {"id": int(query["n"])}

    web.pages["/"] = answer
    assert ids([f"{web.url}/?n={n}" for n in range(50)]) == list(range(50))


def page(query, number, **more):
    assert query["key"] == "k"
    return {"data": [{"id": 2 * number}, {"id": 2 * number + 1}] if number < 3 else [], **more}


def by_link(query):
    n = int(query.get("n", 0))
    link = f'</>; rel="first", </feed?key=k&n={n + 1}>; rel="next"' if n < 2 else '</>; rel="first"'
    return 200, {"Link": link}, page(query, n)


def by_address(query):
    n = int(query.get("n", 0))
    return page(query, n, links={"next": f"?key=k&n={n + 1}" if n < 2 else None})


def by_cursor(query):
    n = ["", "a&b=/+", "7"].index(query.get("after", ""))
    return page(query, n, meta={"cursor": ["a&b=/+", 7, ""][n]})


@pytest.mark.parametrize(
    ("paging", "answer"),
    [
        ("link", by_link),
        ("next:links.next", by_address),
        ("cursor:meta.cursor:after", by_cursor),
        ("page:p", lambda query: page(query, int(query["p"]) - 1)),
        ("page:p", lambda query: page(query, int(query["p"]) - 1) if query["p"] < "4" else (404, {}, b"")),
    ],
)
def test_every_page_is_read_in_order(web, paging, answer):
    web.pages["/feed"] = answer
    assert ids(f"{web.url}/feed?key=k", records="data", paging=paging) == list(range(6))


def test_answer_without_content_ends_the_paging(web):
    web.pages["/"] = lambda query: (204, {}, b"") if query else {"data": [{"id": 1}], "next": "a"}
    assert ids(web.url, records="data", paging="cursor:next:after") == [1]


def test_last_page_wins_an_upsert(web):
    web.pages["/"] = lambda query: (
        b"[]"
        if query["p"] == "3"
        else b"\n" * (query["p"] == "1") * 9 + json.dumps([{"id": 1, "p": query["p"]}]).encode()
    )
    assert counts(load(web.url, {"paging": "page:p"}, mode="upsert", key="id")) == (2, 1, 0, 1)
    assert SqlDatabase(DATABASE).rows() == [(1, "2")]


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        ([{"id": 1}], {"paging": "page:p"}, "Page 2 of .* repeats an earlier one"),
        (lambda query: [query], {"paging": "page:p", "max_pages": 3}, "limit of 3 pages"),
        ([{"id": 1}] * 100, {"max_bytes": 500}, "limit of 500 bytes"),
        ({"id": 1, "next": "ftp://127.0.0.1/"}, {"paging": "next:next"}, "not at an HTTP address"),
        (b"null", {}, 'starts with "null"'),
        (b"", {}, "answered with nothing"),
        (b"<html>Log in</html>", {}, "<html>"),
        (b'[{"id": 1}, {"id"', {}, "cut off"),
        (lambda _: time.sleep(0.5) or [], {"timeout": 0.1, "retry_seconds": 0}, "did not answer within 0.1 s"),
    ],
)
def test_bad_feed_is_named_without_its_query(web, answer, options, message):
    web.pages["/feed"] = answer
    with pytest.raises(LoadError, match=message) as caught:
        ids(f"{web.url}/feed?token=s3cret", **options)
    assert f"{web.url}/feed" in str(caught.value)
    assert "s3cret" not in str(caught.value)


def test_retry_after_is_honoured_and_secrets_are_sent(web, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")
    answers, started = [(429, {"Retry-After": "1"}, b"Slow down"), {"id": 1}], time.monotonic()
    web.pages["/"] = lambda _: answers.pop(0)
    assert ids(web.url, bearer="env:TOKEN", secret_headers={"X-Key": "env:TOKEN"}, http_headers={"X-App": "a"}) == [1]
    assert time.monotonic() - started >= 1
    sent = web.requests[-1].headers
    assert (sent["Authorization"], sent["X-Key"], sent["X-App"]) == ("Bearer t0ken", "t0ken", "a")
    with pytest.raises(UsageError, match="env:NAME"):
        HttpJsonRead(web.url, bearer="t0ken")


def test_failing_location_gives_no_row_and_loses_no_other(web):
    web.pages = {"/half": (200, {"Link": '</gone>; rel="next"'}, {"id": 1}), "/good": {"id": 2}}
    urls = [f"{web.url}/half", f"http://127.0.0.1:{free_port()}/", f"{web.url}/good"]
    summary = load(urls, {"retry_seconds": 0})
    assert (counts(summary), len(summary["failures"])) == ((1, 1, 0, 0), 2)
    assert "/gone answered 404" in summary["error"]
    web.pages["/good"] = {"id": 3}
    assert load(urls, {"retry_seconds": 0}, mode="replace")["written"] == 0
    assert SqlDatabase(DATABASE).rows() == [(2,)]
    with pytest.raises(Exception, match="Only 1 rows were loaded"):
        load(urls, {"retry_seconds": 0}, raise_on_refusal=True)


def test_command_loads_a_feed_and_widens_it(web):
    web.pages["/stock.json"] = [{"id": 1, "at": {"level": 3}}]
    arguments = ["--input", f"{web.url}/stock.json?key=1", f"{web.url}/gone", f"--output={DATABASE}", "--table=t"]
    done = run_command(*arguments, module="load")
    assert done.returncode == 3
    assert "1 written" in done.output
    assert "/gone answered 404" in done.output
    web.pages |= {"/stock.json": [{"id": 2, "at": {"level": 2.5}}], "/gone": []}
    assert run_command(*arguments, "--new_columns=add", module="load").returncode == 0
    assert SqlDatabase(DATABASE).records() == [{"id": 1, "at_level": 3}, {"id": 2, "at_level": Decimal("2.5")}]


def test_following_polls_on_through_a_failure(web):
    database = SqlDatabase(DATABASE)
    database.run("CREATE TABLE t (id INT PRIMARY KEY)")
    answers = [[{"id": 1}], (404, {}, b""), [{"id": 1}, {"id": 2}]]
    web.pages["/"] = lambda _: answers.pop(0) if answers else []
    arguments = [f"--input={web.url}", f"--output={DATABASE}", "--table=t", "--mode=skip_existing", "--follow"]
    with subprocess.Popen(
        command(*arguments, "--poll_seconds=0.1", module="load"),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        while len(web.requests) < 5 and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        output = process.communicate(timeout=60)[0]
    assert (process.returncode, database.rows()) == (0, [(1,), (2,)]), output
    assert "The next poll tries again" in output


def test_page_runs(web, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "t")
    web.pages["/orders"] = {"data": [{"id": 1, "customer": {"name": "Ana"}}], "meta": {"next": None}}
    web.pages["/north"] = web.pages["/south"] = {"level": 1}
    run_page("http.md", {"https://api.example.com": web.url})
    assert SqlDatabase("sqlite:///api.db").records("orders") == [{"id": 1, "customer_name": "Ana"}]
    assert len(SqlDatabase("sqlite:///shop.db").records("levels")) == 2
