"""Inputs of other shapes than the plain orders. Each CSV file is about as large as so many `rows` of those."""

import json
import random
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.orders import COLUMNS, Text, write_orders

_COPIES = 25
WIDE = {f"{name}_{copy}": kind for copy in range(_COPIES) for name, kind in COLUMNS.items()}
ARTICLES = {"article_id": "bigint", "title": "text", "body": "text"}
_WORDS = 'the of load table row "quoted" café server, naïve stream value. column and into it; is'.split()  # noqa: SIM905


def write_wide(path: Path, rows: int) -> int:
    """Twenty-five orders side by side make 300 columns. Returns the number of rows, as all of these do."""

    def side_by_side(text: Text) -> Text:
        length = len(text["order_id"]) // _COPIES
        return {
            f"{name}_{n}": each[n * length : (n + 1) * length] for n in range(_COPIES) for name, each in text.items()
        }

    write_orders(path, rows, respell=side_by_side)
    return rows // _COPIES


def write_articles(path: Path, rows: int) -> int:
    """Quoted text of 1 to 60 lines, with quotes of its own."""
    chance = random.Random(0)
    lines = [" ".join(chance.choices(_WORDS, k=chance.randint(5, 25))) for _ in range(50_000)]
    count = rows // 17
    bodies = ["\n".join(chance.choices(lines, k=chance.randint(1, 60))) for _ in range(count)]
    table = pa.table([np.arange(count), chance.choices(lines, k=count), bodies], list(ARTICLES))
    pyarrow.csv.write_csv(table, path)
    return count


def write_european(path: Path, rows: int) -> int:
    """Semicolons, decimal commas and dates such as 31.01.2024."""

    def respell(text: Text) -> Text:
        numbers = {name: pc.replace_substring(text[name], ".", ",") for name in ("price", "latitude", "longitude")}
        dates = {
            name: pc.replace_substring_regex(text[name], r"^(\d+)-(\d+)-(\d+)", r"\3.\2.\1")
            for name in ("ordered_at", "ship_date")
        }
        return text | numbers | dates

    write_orders(path, rows, separator=";", respell=respell)
    return rows


def write_spoiled(path: Path, rows: int, share: float) -> int:
    """The bad rows have, by turns, a word for a number, a day that does not exist, or a field too many."""
    chance, good = np.random.default_rng(1), rows

    def spoil(text: Text) -> Text:
        nonlocal good
        dice = chance.random(len(text["order_id"])) / share
        good -= int((dice < 1).sum())
        faults = {"quantity": "several", "ship_date": "2024-02-30", "status": "paid,twice"}
        return text | {
            name: pc.if_else((dice * len(faults)).astype(int) == turn, value, text[name])
            for turn, (name, value) in enumerate(faults.items())
        }

    write_orders(path, rows, respell=spoil)
    return good


def write_changes(path: Path, rows: int, *, shuffled: bool) -> int:
    """Orders with every tenth key."""
    write_orders(path, rows, id_step=10)
    if shuffled:
        header, *lines = path.read_bytes().splitlines(keepends=True)
        random.Random(0).shuffle(lines)
        path.write_bytes(b"".join([header, *lines]))
    return rows


def split(path: Path, folder: Path, files: int, rows: int) -> None:
    """Deal the first rows of the orders into files of equal length."""
    folder.mkdir()
    with path.open("rb") as whole:
        header = whole.readline()
        for number in range(files):
            (folder / f"{number:04}.csv").write_bytes(b"".join([header, *islice(whole, rows // files)]))


def write_sparse(path: Path, rows: int) -> int:
    """Each record has ten of 200 keys."""
    chance = random.Random(0)
    kinds: list[Any] = [lambda: chance.randrange(10**6), chance.random, lambda: chance.choice(_WORDS)]
    with path.open("w") as file:
        for number in range(rows):
            record = {f"field_{key}": kinds[key % len(kinds)]() for key in sorted(chance.sample(range(200), 10))}
            file.write(json.dumps({"id": number} | record) + "\n")
    return rows


def write_deep(path: Path, rows: int) -> int:
    """Twelve levels, each with a number, a word and the next level."""
    chance = random.Random(0)
    with path.open("w") as file:
        for _ in range(rows):
            record: dict[str, Any] = {"end": True}
            for _ in range(12):
                record = {"n": chance.randrange(10**6), "w": chance.choice(_WORDS), "in": record}
            file.write(json.dumps(record) + "\n")
    return rows
