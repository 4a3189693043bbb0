"""A stand-in for a Vertica server, which cannot be installed for the tests.

It speaks Vertica's wire protocol to the unmodified client, and keeps its tables in PostgreSQL, which supplies
the transactions and locks. It refuses every statement and function that it does not know Vertica to have. Where Vertica
loses data without a word, it does too: COPY cuts long strings and skips bad rows, and keys hold only if ENABLED.
"""

from vertica_stand_in.server import StandIn, install

__all__ = ["StandIn", "install"]
