"""Input past a limit is refused quickly, and within 1 GB of memory."""

import subprocess
import sys

import pytest

from support import command, write

MB = 1 << 20
# A small launcher, because a process's peak starts from that of the one it was forked from.
MEASURE = """import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
status = subprocess.run(sys.argv[1:]).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""


def names(count):
    return ",".join(f"c{n}" for n in range(count)).encode() + b"\n"


PAST_A_LIMIT = {
    "quotes.csv": (lambda: b"a,b\n1,2\n" + b'"a",' * 10 * MB, "line 3: the record is longer than the limit of 32 MB"),
    "wide.csv": (lambda: names(10_001), "more than 10,000 columns"),
    "short_rows.csv": (lambda: names(1000) + b"x\n" * MB, "far fewer fields"),
    "brackets.json": (lambda: b"[" * 40 * MB, "longer than the limit of 32 MB"),
    "deep.jsonl": (lambda: b'{"a":' * MB + b"1" + b"}" * MB, "nested more than 100 levels"),
    "keys.jsonl": (lambda: b"".join(b'{"k%d":1}\n' % n for n in range(100_000)), "more than 1,600 different fields"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_refusal_names_the_limit(db, name):
    content, message = PAST_A_LIMIT[name]
    load = command(f"--input={write(name, content())}", f"--output={db.url}", module="load")
    done = subprocess.run([sys.executable, "-c", MEASURE, *load], capture_output=True, text=True)
    status, megabytes = map(int, done.stdout.split())
    assert (status, message in done.stderr, "Traceback" in done.stderr, db.tables()) == (1, True, False, []), (
        done.stderr
    )
    assert megabytes < 1000
