"""dbfetch's ini file and models: fetching into SQLite, MariaDB and PostgreSQL, MQTT, and charts."""

import getpass
import json
import queue
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from PIL import Image

from pipelines import plot
from pipelines.dbfetch import site
from pipelines.dbfetch.job import plan
from pipelines.fetch import COMMAND
from sql_databases import MARIADB, SqlDatabase, new_database, program, serving
from support import ROOT, collect, counts, examples, free_port, run_command, run_page, write
from transforms import UsageError
from web import Web

SQLITE = "sqlite:///test.db"
SENSOR = """---
tablename: i2cerv
options: {}
transformations:
  updated:
    - Requester.format_date
fields:
  location:
    type: int
    primary_key: true
  updated:
    type: datetime
    primary_key: true
  pm25_standard:
    type: float
  relative_humidity:
    type: float
"""
NESTED = """
tablename: air
options: {delete_undef: true}
transformations:
  data_levels_dust: [Requester.format_flatten]
  data_time_s: [Requester.format_flatten]
  data_levels: [Requester.format_flatten]
  data_time: [Requester.format_flatten]
  data: [Requester.format_flatten]
fields:
  data_time_s: {type: datetime, primary_key: true}
  location: {type: int, primary_key: true}
  data_city: {type: string, sz: 32}
  data_levels_dust_v: {type: float}
"""


def nested(hour, dust=2.3, city="Łódź 東京"):
    levels = {"dust": {"v": dust}, "ozone": {"v": 7}}
    return {"status": "ok", "data": {"city": city, "time": {"s": f"2024-05-01 {hour:02}:00:00"}, "levels": levels}}


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture(params=["sqlite", MARIADB, "postgresql"])
def database(request):
    with new_database(request.param, request) as made:
        yield made


def configure(model, *locations, connection=SQLITE, prefix="m"):
    """Each location is its address, and then any other lines of its section."""
    write("models/m.yml", model)
    ids = ", ".join(str(number) for number in range(1, len(locations) + 1))
    sections = [f"[{prefix}-location-{number}]\nurl = {each}\n" for number, each in enumerate(locations, 1)]
    write("dbfetch.ini", "\n".join([f"[m]\nconnection = {connection}\nlocations = {ids}\n", *sections]))


def fetch(*arguments):
    job = plan(*COMMAND.parse([*arguments, "--direct_num_workers=1"]))
    pipeline = job.runner.pipeline()
    summaries = collect(job.build(pipeline)[0].summary)
    job.runner.run(pipeline, verbose=False)
    return summaries[0]


def test_manuals_example_stores_its_row_at_the_fetch_time(web, database):
    web.pages["/aqi.json"] = b'{\n"pm25_standard": 24,\n"relative_humidity": 39.67132568359375\n}'
    configure(SENSOR, f"{web.url}/aqi.json", connection=database.url, prefix="dbfetch")
    summary = fetch()
    assert database.rows("SELECT location, pm25_standard, relative_humidity FROM i2cerv") == [
        (1, 24, 39.67132568359375)
    ]
    assert abs(database.records("i2cerv")[0]["updated"] - datetime.now(UTC).replace(tzinfo=None)) < timedelta(minutes=5)
    assert any('no "updated"' in note and "fetch time" in note for note in summary["notes"])


def test_nested_model_loads_once_and_grows(web, database):
    web.pages = {"/a": [nested(1), nested(1, 99), nested(2)], "/b": nested(1, 5)}
    configure(NESTED, f"{web.url}/a", f"{web.url}/b", connection=database.url)
    assert counts(fetch()) == (4, 3, 0, 1)
    assert counts(fetch("m")) == (4, 0, 0, 4)
    grown = NESTED.replace("transformations:", "transformations:\n  data_levels_ozone: [Requester.format_flatten]")
    write("models/m.yml", grown + "  data_levels_ozone_v: {type: int}\n  unseen: {type: string}\n")
    web.pages["/b"] = nested(3)
    assert fetch()["error"] is None
    query = "SELECT location, data_city, data_levels_dust_v, data_levels_ozone_v, unseen FROM air"
    assert database.rows(f"{query} ORDER BY location, data_time_s") == [
        (1, "Łódź 東京", 2.3, None, None),
        (1, "Łódź 東京", 2.3, None, None),
        (2, "Łódź 東京", 5, None, None),
        (2, "Łódź 東京", 2.3, 7, None),
    ]


def test_table_that_dbfetch_made_is_carried_on(web, database):
    moment = "TIMESTAMP" if database.kind == "postgresql" else "DATETIME"
    database.run(
        f"CREATE TABLE i2cerv (location INTEGER NOT NULL, updated {moment} NOT NULL, PRIMARY KEY (location, updated))",
        "ALTER TABLE i2cerv ADD COLUMN pm25_standard float",
        "INSERT INTO i2cerv VALUES (1, '2024-05-01 10:00:00.000000', 1)",
    )
    web.pages["/"] = [{"updated": f"2024-05-01T{hour}:00:00.000Z", "pm25_standard": 2.5} for hour in (10, 11)]
    configure(SENSOR, web.url, connection=database.url)
    assert counts(fetch()) == (2, 1, 0, 1)
    assert database.rows("SELECT pm25_standard FROM i2cerv ORDER BY updated") == [(1,), (2.5,)]


def test_int_field_rejects_a_fraction_until_the_model_says_float(web, database):
    database.run("CREATE TABLE t (id INTEGER PRIMARY KEY)", "ALTER TABLE t ADD COLUMN n int")
    web.pages["/"] = [{"id": 1, "n": 1}, {"id": 2, "n": 2.5}]
    model = "tablename: t\nfields: {id: {type: int, primary_key: true}, n: {type: int}}"
    configure(model, web.url, connection=database.url)
    assert "Give the field the type float" in fetch()["first_rejects"][0]["reason"]
    write("models/m.yml", model.replace("{type: int}", "{type: float}"))
    assert (fetch()["error"], database.rows()) == (None, [(1, 1), (2, 2.5)])


def test_dates_of_every_spelling_become_utc(web):
    spellings = [1714557601, "1714557602", 1714557603.5, 1714557604000, "2024-05-01T10:00:05Z"]
    spellings += ["2024-05-01T12:00:06.25+02:00", "2024-05-01 10:00:07", "yesterday", None]
    web.pages["/"] = [{"updated": each, "pm25_standard": 1} for each in spellings]
    configure(SENSOR, web.url)
    summary = fetch()
    seconds = [
        (row["updated"] - datetime(2024, 5, 1, 10)).total_seconds() for row in SqlDatabase(SQLITE).records("i2cerv")
    ]
    assert seconds == [1, 2, 3.5, 4, 5, 6.25, 7]
    assert [each["column"] for each in summary["first_rejects"]] == ["updated", "updated"]


def test_bad_records_are_set_aside_and_fail_the_run(web):
    model = "tablename: t\ntransformations: {cut: [int]}\nfields:\n  id: {type: int, primary_key: true}\n"
    configure(model + "  no: {type: int}\n  cut: {type: int}\n", web.url)
    web.pages["/"] = [
        {"id": 1, "no": 2.0, "cut": -2.7, "location": "theirs"},
        {"id": 2, "no": 2.3},
        {"id": 3, "no": "-"},
        {"id": 4, "extra": 1},
        {"no": 5},
    ]
    summary = fetch()
    assert [each["column"] for each in summary["first_rejects"]].count("no") == 2
    assert (counts(summary), "4 of 5 rows" in summary["error"]) == ((5, 1, 4, 0), True)
    assert fetch("--null=-", "--new_columns=add", "--max_rejects=2")["error"] is None
    assert SqlDatabase(SQLITE).rows() == [(1, 2, -2, None), (3, None, None, None), (4, None, None, 1)]


def test_error_message_of_a_server_is_no_reading(web):
    web.pages = {"/a": {"status": "error", "data": "Invalid key"}, "/b": []}
    configure(NESTED, f"{web.url}/a", f"{web.url}/b")
    summary = fetch()
    assert (counts(summary), summary["first_rejects"][0]["record"]["data"]) == ((1, 0, 1, 0), "Invalid key")
    assert SqlDatabase(SQLITE).records("air") == []


def test_first_location_wins_a_shared_key_and_a_flattened_key_its_namesake(web):
    web.pages["/"] = lambda query: time.sleep(0.2 * (query["n"] == "1")) or {"id": 1, "a_b": 0, "a": {"b": query["n"]}}
    model = "tablename: t\ntransformations: {a: [Requester.format_flatten]}\n"
    configure(
        model + "fields: {id: {type: int, primary_key: true}, a_b: {type: int}}",
        *(f"{web.url}?n={n}" for n in range(1, 12)),
    )
    assert counts(fetch()) == (11, 1, 0, 10)
    assert SqlDatabase(SQLITE).rows() == [(1, 1)]


@pytest.fixture
def certificate():
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem"]
    subprocess.run(["openssl", "req", "-x509", *key, *subject, "-out", "cert.pem"], check=True, capture_output=True)
    return Path("cert.pem").absolute(), Path("key.pem").absolute()


def test_command_keeps_the_locations_that_answer(certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    with Web(tls) as web:
        web.pages["/"] = nested(1)
        configure(NESTED, f"{web.url}/?token=s3cret%20", f"{web.url}\nssl_verify = false\nbearer = s3cret%")
        done = run_command("-c", "dbfetch.ini", "-m", "models", "m", module="fetch")
    assert done.returncode == 3
    assert "(location 1)" in done.output
    assert "is not trusted" in done.output
    assert "s3cret" not in done.output
    assert "Warning" not in done.output
    assert [each.headers["Authorization"] for each in web.requests] == ["Bearer s3cret%"]
    assert [row["location"] for row in SqlDatabase(SQLITE).records("air")] == [2]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("models/m.yml", "true", "false", r"models/m.yml, fields: no field has primary_key"),
        ("models/m.yml", "float", "flot", r"models/m.yml, fields.pm25_standard.type: 'flot' is not a type. Did you"),
        ("models/m.yml", "Requester.format_date", "os.system", r"m.yml, transformations.updated: 'os.system' is not"),
        ("models/m.yml", "options: {}", "options: {delete_undefined: true}", r"options.delete_undefined: this key"),
        ("models/m.yml", "fields:", "fields: [", r"m.yml, line \d+ is not valid YAML"),
        ("dbfetch.ini", "m-location-1", "m-location-2", r"\[m-location-1\] is missing"),
        ("dbfetch.ini", "url =", "bearer s3cret\nurl =", r"^dbfetch.ini, line 6 is neither"),
        ("dbfetch.ini", "http:", "", r"\[m-location-1\]: The address must look like"),
    ],
)
def test_mistake_is_named_with_its_file_and_key(file, old, new, message):
    configure(SENSOR, "http://127.0.0.1/")
    write(file, Path(file).read_text().replace(old, new))
    with pytest.raises(UsageError, match=message):
        plan(*COMMAND.parse([]))


@contextmanager
def mosquitto(certificate):
    """Gives its TLS port, and a queue of all that is published."""
    daemon, port, plain = program("mosquitto", "setup-mosquitto"), free_port(), free_port()
    subprocess.run(["mosquitto_passwd", "-b", "-c", "passwords", "me", "p@ss"], check=True)
    settings = f"user {getpass.getuser()}\npassword_file passwords\nlistener {plain} 127.0.0.1\n"
    settings += f"listener {port} 127.0.0.1\ncertfile {certificate[0]}\nkeyfile {certificate[1]}\n"
    with serving([daemon, "-c", write("mosquitto.conf", settings)], port):
        heard, client = queue.Queue(), Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set("me", "p@ss")
        client.on_subscribe = lambda *_: heard.put("ready")
        client.on_message = lambda _, __, message: heard.put((message.topic, message.payload.decode()))
        client.connect("127.0.0.1", plain)
        client.subscribe("#", qos=1)
        client.loop_start()
        assert heard.get(timeout=20) == "ready"
        yield port, plain, heard
        client.disconnect()


def test_each_newly_stored_row_is_published_once(web, database, certificate):
    web.pages = {"/a": [nested(1), nested(1, 99), nested(2, "bad")], "/b": nested(1)}
    with mosquitto(certificate) as (port, plain, heard):
        first = f"{web.url}/a\nmqtt = mqtts://me:p%40ss@127.0.0.1:{port}/air/a\nmqtt_ca = cert.pem"
        second = f"{web.url}/b\nmqtt = mqtt://me:p%40ss@127.0.0.1:{plain}/b\nmqtt_escape_q = true"
        configure(NESTED, first, second, connection=database.url)
        fetch()
        web.pages["/a"] = [nested(hour) for hour in range(1, 24)]
        assert fetch()["error"] is None
        (topic, payload), escaped, *later = [heard.get(timeout=20) for _ in range(24)]
    row = {"data_time_s": "2024-05-01 01:00:00", "location": "1", "data_city": "Łódź 東京", "data_levels_dust_v": 2.3}
    assert (topic, json.loads(payload)) == ("air/a", row)
    assert escaped[1].startswith('{\\"data_time_s\\"')
    assert [int(json.loads(each)["data_time_s"][11:13]) for _, each in later] == list(range(2, 24))


def test_broker_that_refuses_loses_no_row(web, certificate):
    web.pages["/"] = nested(1)
    with mosquitto(certificate) as (port, plain, _):
        untrusted, wrong = f"mqtts://me:p%40ss@127.0.0.1:{port}/t", f"mqtt://me:s3cret@127.0.0.1:{plain}/t"
        configure(NESTED, f"{web.url}\nmqtt = {untrusted}", f"{web.url}\nmqtt = {wrong}")
        summary = fetch()
    assert summary["written"] == 2
    assert "is not trusted" in summary["failures"][0]
    assert "refused the connection: Not authorized" in summary["failures"][1]
    assert "s3cret" not in str(summary)


def test_charts_show_each_locations_own_rows_in_time_order(web, database, monkeypatch):
    web.pages = {"/a": [nested(3, 30), nested(1, 10), nested(2, None)], "/b": nested(2, 5)}
    indexes = "indexes:\n  dust: {field: data_levels_dust_v, title: Dust}\n"
    configure(
        NESTED + indexes,
        f"{web.url}/a\ntitle = <A>\noutput = a",
        f"{web.url}/b\ntz_offset = -2",
        connection=database.url,
    )
    fetch()
    drawn = {}
    monkeypatch.setattr(
        site, "draw", lambda title, _, __, times, lines, ___: drawn.update({title: (times, lines)}) or b""
    )
    write("public_html/index.html", "mine")
    assert plot.main(["--until=2024-05-01T12:00"]) == 0
    times, lines = drawn["<A>: Dust"]
    assert [each.hour for each in times.tolist()] == [1, 2, 3]
    np.testing.assert_equal(lines["Dust"], [10, np.nan, 30])
    assert drawn["Location 2: Dust"][0].tolist() == [datetime(2024, 5, 1, 0)]
    page = Path("public_html/beamload-charts.html").read_text()
    assert ("&lt;A&gt;" in page, page.count("<img"), 'src="a-dust-week.png"' in page) == (True, 8, True)
    assert Path("public_html/index.html").read_text() == "mine"


def test_plot_before_any_fetch_says_so(capsys):
    configure(SENSOR, "http://127.0.0.1/")
    assert plot.main([]) == 1
    assert "has no table i2cerv. Fetch first." in capsys.readouterr().err
    assert not Path("test.db").exists()


def test_example_goes_from_feed_to_chart():
    subprocess.run([sys.executable, ROOT / "examples/air_quality/run.py"], check=True)
    assert len(SqlDatabase("sqlite:///air.db").rows("SELECT location FROM air")) == 2 * (365 * 48 + 1)
    assert len(list(Path("public_html").glob("*.png"))) == 8
    picture = Image.open("public_html/harbour-pm10-day.png").convert("RGB")
    assert picture.size == (1280, 560)
    assert {(0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)} <= {colour for _, colour in picture.getcolors(1 << 20)}


def test_page_runs(web):
    web.pages["/north.json"] = {"time": int(time.time()), "data": {"pm25": 7.5}}
    blocks = dict(examples(ROOT / "docs/dbfetch.md", "ini|yaml"))
    write("dbfetch.ini", blocks["ini"].replace("https://example.com", web.url))
    write("models/air.yml", blocks["yaml"])
    run_page("dbfetch.md", {})
    assert Path("public_html/north-pm25-year.png").exists()
