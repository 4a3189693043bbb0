"""A stand-in that counts the rows of each COPY and keeps none, for benchmarks.

`python -m vertica_stand_in.discarding POSTGRES_URL` prints its URL, and then for each line of input how many rows have
come since the last.
"""

import re
import sys
import zlib
from collections import Counter

import numpy as np

from vertica_stand_in import StandIn, install
from vertica_stand_in.session import Session

_rows = Counter()


class Discarding(Session):
    def copy(self, copy):
        if re.search('_(loads|receipts)"$', copy.table):
            return super().copy(copy)
        unpack = zlib.decompressobj(31).decompress if copy.clauses["compression"] == "GZIP" else bytes
        end = ord(copy.marks["terminator"])
        chunks = (np.frombuffer(unpack(chunk), np.uint8) for chunk in self.wire.copy_data())
        self.accepted = sum(int(np.count_nonzero(chunk == end)) for chunk in chunks)
        _rows[copy.table] += self.accepted
        return None

    def run(self, statement):
        if moved := statement.match(r"(?:SELECT COUNT|INSERT) .+ FROM (\S+ \. \S+) JOIN .+"):
            self.send_numbers(_rows[statement.sql(moved[1])])
        else:
            super().run(statement)


if __name__ == "__main__":
    install(sys.argv[1])
    with StandIn(sys.argv[1], session=Discarding) as server:
        print(server.url, flush=True)
        for _ in sys.stdin:
            print(_rows.total(), flush=True)
            _rows.clear()
