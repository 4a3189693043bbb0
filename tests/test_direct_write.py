"""What sinks without staging share, on a destination that keeps its rows in a list."""

import time
from dataclasses import dataclass
from functools import partial

import apache_beam as beam
import pytest

from connectors import CsvRead
from connectors.direct import DirectWrite, Outcome, Parcel, Prepared
from support import collect, counts, pipeline, saved_rejects, write
from transforms import LoadError, Rejects
from transforms.rejects import rejects_of

stored = []


def stored_now():
    """A nested function is pickled with a copy of the globals that it names."""
    return stored


@pytest.fixture(autouse=True)
def _empty():
    stored.clear()


@dataclass
class Shelf:
    """Takes a row a parcel. It finds "bad" before sending, refuses "refused", and fails at "down"."""

    table = "shelf"

    def open(self):
        return self

    def start_bundle(self):
        pass

    close = start_bundle

    def prepare(self, batch):
        words = batch["word"].to_pylist()
        faults = {row: [{"column": "word", "reason": "Bad."}] for row, word in enumerate(words) if word == "bad"}
        parcels = [Parcel(1, partial(self.deliver, batch[n : n + 1])) for n in range(len(batch)) if n not in faults]
        return Prepared(parcels, list(rejects_of(batch, faults)) if faults else [])

    def deliver(self, row):
        word = row["word"][0].as_py()
        if word == "down":
            raise LoadError("The shelf is down.")
        if word == "refused":
            return Outcome(rejects=list(rejects_of(row, {0: [{"column": None, "reason": "Refused."}]})))
        stored.append(word)
        return Outcome(written=1)


def load(words, limit=0, raise_on_refusal=False):
    write("in.csv", "word,n\n" + "".join(f"{word},1\n" for word in words.split()))
    with pipeline() as p:
        sink = DirectWrite(Shelf(), Rejects(limit, "rejects.jsonl"), raise_on_refusal=raise_on_refusal)
        summaries = collect((p | CsvRead("in.csv", batched=True, sink=sink) | sink).summary)
    return summaries[0]


def test_rejects_of_every_step_are_saved_in_order():
    summary = load("a refused bad rag,ged b", limit=3)
    assert (counts(summary), summary["error"], stored) == ((5, 2, 3, 0), None, ["a", "b"])
    assert [reject["line"] for reject in saved_rejects()] == [3, 4, 5]


@pytest.mark.parametrize(
    ("words", "sent"), [("a bad b", []), ("a rag,ged b", []), ("a refused b", ["a"])], ids=["check", "source", "server"]
)
def test_nothing_more_is_sent_past_the_limit(words, sent):
    summary = load(words)
    assert (counts(summary), stored) == ((3, len(sent), 1, 0), sent)
    assert "1 of 3 rows was rejected" in summary["error"]


def test_a_share_is_judged_at_the_end():
    assert load("refused a b c", limit="25%")["error"] is None
    assert "the limit is 10%" in load("refused a b c", limit="10%")["error"]


def test_failure_is_reported_with_true_counts_or_raised():
    summary = load("a b down c d e f g")
    assert (counts(summary), summary["in_doubt"], summary["error"]) == ((8, 2, 0, 0), 1, "The shelf is down.")
    assert stored == ["a", "b"]
    with pytest.raises(Exception, match="The shelf is down"):
        load("a down", raise_on_refusal=True)


def test_rows_are_sent_on_time_while_their_bundle_stays_open():
    def quiet_after_one(_):
        yield {"word": "a"}
        deadline = time.monotonic() + 20
        while not stored_now() and time.monotonic() < deadline:
            time.sleep(0.01)
        yield {"word": f"after {len(stored_now())}"}

    with pipeline() as p:
        sink = DirectWrite(Shelf(), None, raise_on_refusal=True, flush_interval=0.1)
        p | beam.Impulse() | beam.FlatMap(quiet_after_one) | sink
    assert stored == ["a", "after 1"]
