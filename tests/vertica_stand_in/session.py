"""One client's statements and transactions."""

from contextlib import contextmanager

import psycopg

from vertica_stand_in import definitions
from vertica_stand_in.copying import Column, Copy
from vertica_stand_in.grammar import NAME, STRING, TABLE, Type, identifier, query, syntax_error
from vertica_stand_in.wire import ServerError

_INT = 20
_LOCKS = {"INSERT": "ROW EXCLUSIVE", "INSERT VALIDATE": "SHARE UPDATE EXCLUSIVE", "EXCLUSIVE": "EXCLUSIVE"}
_STATES = {"42P01": "42V01", "42P07": "42710", "55P03": "55V03", "40P01": "40V01", "21000": "23505", "23502": "22004"}
_COLUMNS = """
    SELECT column_name, data_type, is_nullable FROM v_catalog.columns
    WHERE table_id = %s::regclass::oid::bigint AND NOT is_identity ORDER BY ordinal_position
"""


class Session:
    def __init__(self, server, wire, settings):
        self.server, self.wire = server, wire
        self.autocommit = settings.get("autocommit") == "on"
        self.resource_pool = "general"
        self.accepted = self.rejected = 0
        self.storage = psycopg.connect(
            server.postgres_url,
            autocommit=True,
            application_name=settings["client_label"],
            # Not UTC, since a client must not count on the server's zone.
            options="-c search_path=public,v_catalog,v_monitor,v_internal -c timezone=Asia/Kolkata -c jit=off",
        )

    def close(self):
        self.storage.close()

    @property
    def in_transaction(self):
        return self.storage.info.transaction_status != psycopg.pq.TransactionStatus.IDLE

    def end(self, how):
        if self.in_transaction:
            self.storage.execute(how)

    def run(self, statement):
        try:
            self._run(statement)
        except psycopg.Error as error:
            if self.storage.closed:  # By CLOSE_SESSION.
                raise EOFError from None
            too_long = (error.diag.constraint_name or "").startswith("too_long")
            state = "22001" if too_long else _STATES.get(error.sqlstate, error.sqlstate)
            if state == "23505" and error.diag.schema_name == "pg_catalog":
                state = _STATES["42P07"]  # The storage's own way to say that another session has just taken the name.
            whole = state in ("55V03", "40V01") or statement.text.startswith(("CREATE", "ALTER", "DROP"))
            raise ServerError(state, error.diag.message_primary, "ROLLBACK" if whole else "ERROR") from None

    def _run(self, statement):
        if statement.match("COMMIT|ROLLBACK"):
            self.end(statement.text)
        elif statement.match("BEGIN"):
            with self._writing():
                pass
        elif statement.match(r"SELECT GET_NUM_ACCEPTED_ROWS \( \) , GET_NUM_REJECTED_ROWS \( \)"):
            self.send_numbers(self.accepted, self.rejected)
        elif statement.match("SELECT .+"):
            # A query keeps no lock, so it opens no transaction.
            with self.storage.transaction():
                self._send_result(self.storage.execute(query(statement)).pgresult)
        elif found := statement.match(rf"(?:INSERT INTO|(?P<locks>UPDATE|DELETE FROM|MERGE INTO)) ({TABLE})( .+)?"):
            with self._writing():
                if found["locks"]:
                    self.storage.execute(f"LOCK {statement.sql(found[2])} IN EXCLUSIVE MODE")
                self.send_numbers(self.storage.execute(query(statement)).rowcount)
        elif found := statement.match(rf"LOCK (?:TABLE )?({TABLE}) IN ({'|'.join(_LOCKS)}) MODE( NOWAIT)?"):
            with self._writing():
                self.storage.execute(f"LOCK {statement.sql(found[1])} IN {_LOCKS[found[2]]} MODE{found[3] or ''}")
        elif statement.match("COPY .+"):
            self.copy(Copy(statement))
        elif (steps := definitions.translate(statement, self._exists)) is not None:
            with self._writing(commit=True):
                for step in steps:
                    self.storage.execute(step)
        else:
            self._set(statement)

    def _set(self, statement):
        if found := statement.match(rf"SET SESSION RESOURCE_POOL = ({STRING}|{NAME})"):
            if (name := statement.value(found[1])).lower() not in self.server.resource_pools:
                raise ServerError("42704", f'Resource pool "{name}" does not exist')
            self.resource_pool = name
        elif found := statement.match("SET SESSION AUTOCOMMIT TO (ON|OFF)"):
            self.autocommit = found[1] == "ON"
            self.wire.report("auto_commit", found[1].lower())
        elif found := statement.match(rf"SET TIME ZONE TO ({STRING})"):
            self.storage.execute(f"SET TIME ZONE {statement.sql(found[1])}")
        elif found := statement.match(rf"SET SEARCH_PATH TO ({NAME})"):
            self.storage.execute(f"SET search_path = {statement.sql(found[1])}, v_catalog, v_monitor, v_internal")
        elif statement.match("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED"):
            self.storage.execute(statement.text)
        else:
            raise syntax_error(statement.text)

    def copy(self, copy):
        with self._writing(commit=not copy.clauses["no_commit"]):
            self.storage.execute(f"LOCK {copy.table} IN ROW EXCLUSIVE MODE")
            described = self.storage.execute(_COLUMNS, [copy.table])
            by_name = {name.lower(): Column(name, Type.parse(kind), nullable) for name, kind, nullable in described}
            if unknown := [name for name in [*copy.names, *copy.constants] if name.lower() not in by_name]:
                raise ServerError("42703", f'Column "{unknown[0]}" does not exist')
            columns = [by_name[name.lower()] for name in copy.names or by_name]
            rows, rejected = copy.parse(b"".join(self.wire.copy_data()), columns)
            names = ", ".join(map(identifier, [*(column.name for column in columns), *copy.constants]))
            self._insert(f"{copy.table} ({names})", [[*row, *copy.constants.values()] for row in rows])
            if copy.reject_table:
                self._save_rejected(copy, rejected)
            self.accepted, self.rejected = len(rows), len(rejected)

    def send_numbers(self, *numbers):
        self.wire.send_rows([("OUTPUT", _INT)] * len(numbers), [[str(number).encode() for number in numbers]])

    def _save_rejected(self, copy, rejected):
        if not self._exists(copy.reject_table):
            # Under NO COMMIT a new one is local to the session, and so can have no schema.
            self.storage.execute(
                f"CREATE {'TEMP' if copy.clauses['no_commit'] else ''} TABLE {copy.reject_table} "
                "(row_number bigint, rejected_data text, rejected_reason text)"
            )
        self._insert(copy.reject_table, rejected)

    def _insert(self, into, rows):
        if any("\0" in str(value) for row in rows for value in row):
            raise ServerError("0A000", "The stand-in cannot store a NUL character, though Vertica can")
        with self.storage.cursor().copy(f"COPY {into} FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)

    def _exists(self, table):
        return self.storage.execute("SELECT to_regclass(%s) IS NOT NULL", [table]).fetchone()[0]

    def _send_result(self, result):
        columns = [(result.fname(n).decode(), result.ftype(n)) for n in range(result.nfields)]

        def cell(row, n):
            text = result.get_value(row, n)
            if text is not None and result.ftype(n) == 17:  # Vertica spells bytes in octal.
                return b"".join(b"\\%03o" % byte for byte in bytes.fromhex(text[2:].decode()))
            return text

        self.wire.send_rows(columns, ([cell(row, n) for n in range(len(columns))] for row in range(result.ntuples)))

    @contextmanager
    def _writing(self, *, commit=False):
        """One statement of a transaction. A failure undoes only that statement."""
        if not self.in_transaction:
            self.storage.execute("BEGIN")
        with self.storage.transaction():
            yield
        if commit or self.autocommit:
            self.end("COMMIT")
