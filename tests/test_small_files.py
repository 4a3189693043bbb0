"""Many small files are parsed, converted and sent together, and must load as they would one by one."""

import gzip
import pickle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from connectors import CsvRead, PostgresWrite
from connectors.file_read import formats
from connectors.postgres.staging import Staging
from support import TWICE, collect, counts, pipeline, saved_rejects, write
from transforms import LoadError, Rejects
from transforms.batch import origin_of


@pytest.fixture(autouse=True)
def one_run(monkeypatch):
    monkeypatch.setattr(formats, "_FEWEST_RUNS", 1)


def read(paths):
    try:
        blocks = list(CsvRead(paths, batched=True, header=True, delimiter=",").batches())
    except LoadError as error:
        return str(error)
    rows = [(origin_of(batch).source, row) for batch, _ in blocks for row in batch.to_pylist()]
    return rows, [reject for _, rejects in blocks for reject in rejects]


_LINES = [
    "1,a\n",
    "2,\r\n",
    '3,"two\nlines"\n',
    "\n",
    ",\n",
    "4\n",
    "5,b,c\n",
    '6,"x"y\n',
    '7,"open\n',
    'x"\n',
    "8,z\r",
]


@given(st.lists(st.tuples(st.lists(st.sampled_from(_LINES), max_size=3), st.booleans()), min_size=2, max_size=4))
@example([(['7,"open\n'], True), (['x"\n'], True)])
@example([(["4\n"], True), (["1,a\n"], True)])
def test_files_read_together_as_they_do_alone(files):
    bodies = ["".join(lines) if ends else "".join(lines).rstrip("\n") for lines, ends in files]
    paths = [write(f"{number}.csv", "id,v\n" + body) for number, body in enumerate(bodies)]
    alone = [read([path]) for path in paths]
    error = next((each for each in alone if isinstance(each, str)), None)
    assert read(paths) == (error or tuple([item for each in alone for item in each[part]] for part in (0, 1)))


def test_batch_of_one_file_does_not_carry_the_others_across_a_shuffle():
    paths = [write(f"{number}.csv", "id,v\n" + f"1,{'x' * 10_000}\n" * number) for number in (1, 20)]
    (first, _), _ = CsvRead(paths, batched=True).batches()
    assert len(pickle.dumps(first)) < 20_000


def load(db, *flags, **options):
    rejects = Rejects(limit=10, path="rejects.jsonl")
    with pipeline(*flags) as p:
        batches = p | CsvRead("*.csv*", batched=True, rejects=rejects)
        summaries = collect((batches | PostgresWrite(db.url, "t", rejects=rejects, **options)).summary)
    return summaries[-1]


@pytest.mark.parametrize("commit", ["atomic", "chunk"])
def test_each_reject_names_its_own_file_and_line(db, commit, monkeypatch):
    db.run("CREATE TABLE t (id integer CHECK (id > 0), v text)")
    write("a.csv", "id,v\n1,a\n\n2,b")
    write("b.csv", "id,v\n")
    write("c.csv", "Stock list\n\nid,v\nthree,c\n4,d\n-5,e\n")
    write("d.csv.gz", gzip.compress(b'id,v\n6,"f\nf"\n7,g,g\n-8,h\nnine,i\n'))
    pieces, fill = [], Staging.fill
    monkeypatch.setattr(Staging, "fill", lambda *given: pieces.append(given[2].rows) or fill(*given))
    assert counts(load(db, commit=commit)) == (9, 4, 5, 0)
    places = [(reject["source"], reject["line"]) for reject in saved_rejects()]
    assert places == [("c.csv", 4), ("c.csv", 6), ("d.csv.gz", 4), ("d.csv.gz", 5), ("d.csv.gz", 6)]
    assert db.rows("SELECT id FROM t ORDER BY 1") == [(1,), (2,), (4,), (6,)]
    assert pieces == ([6] if commit == "atomic" else [])


@pytest.mark.parametrize(("mode", "winner"), [("upsert", 29), ("skip_existing", 0)])
def test_files_keep_their_order_across_workers_and_headers(db, mode, winner, monkeypatch):
    monkeypatch.setattr(formats, "_MOST_FILES_A_RUN", 4)
    db.run("CREATE TABLE t (id integer PRIMARY KEY, v integer)")
    for n in range(30):
        rows = [(-1, n), (n, n), (n + 1, n)]
        write(f"{n:02}.csv", "v,id\n" * (n % 7 == 0) or "id,v\n")
        with open(f"{n:02}.csv", "a") as file:
            file.writelines(f"{v},{key}\n" if n % 7 == 0 else f"{key},{v}\n" for key, v in rows)
    assert counts(load(db, TWICE, mode=mode)) == (90, 32, 0, 58)
    middle = [(key, key if mode == "upsert" else key - 1) for key in range(1, 30)]
    assert db.rows("SELECT * FROM t ORDER BY 1") == [(-1, winner), (0, 0), *middle, (30, 29)]
