"""How a load treats its table."""

from dataclasses import dataclass
from typing import Literal, get_args

from transforms.errors import LoadError, UsageError

Mode = Literal["append", "replace", "upsert", "skip_existing"]
Commit = Literal["atomic", "chunk"]
NewColumns = Literal["fail", "add", "ignore"]
MissingColumns = Literal["allow", "fail"]


@dataclass(frozen=True)
class Policy:
    mode: Mode = "append"
    key: tuple[str, ...] = ()
    commit: Commit = "atomic"
    new_columns: NewColumns = "fail"
    missing_columns: MissingColumns = "allow"
    load_id: str | None = None
    only_new_files: bool = False
    allow_empty: bool = False
    widen: tuple[str, ...] = ()  # Columns of integers that may be widened, although their type was declared.
    bulk_size: int | None = None

    def __post_init__(self) -> None:
        choices = {"mode": Mode, "commit": Commit, "new_columns": NewColumns, "missing_columns": MissingColumns}
        for option, allowed in choices.items():
            if getattr(self, option) not in get_args(allowed):
                raise UsageError(f"--{option} is one of {', '.join(get_args(allowed))}, not {getattr(self, option)!r}.")
        if self.mode == "replace" and (self.only_new_files or self.commit == "chunk"):
            raise UsageError("--mode=replace needs the whole input at once, so not --only_new_files or --commit=chunk.")
        if self.commit == "chunk" and self.new_columns == "add":
            raise UsageError("--new_columns=add needs the whole input to choose types, so not --commit=chunk.")
        if self.bulk_size is not None and not (isinstance(self.bulk_size, int) and self.bulk_size > 0):
            raise UsageError("bulk_size is a number of rows, at least 1.")
        if self.load_id == "":
            raise UsageError("--load_id is empty.")

    @property
    def keyed(self) -> bool:
        return self.mode in ("upsert", "skip_existing")

    @property
    def why_skipped(self) -> str:
        by_key = {"upsert": "a later row had their key, or ", "skip_existing": "their key was there already, or "}
        return f"Rows were skipped because {by_key.get(self.mode, '')}a trigger dropped them."

    def check_not_emptied(self, table: str, written: int) -> None:
        """For a table that exists."""
        if self.mode == "replace" and not written and not self.allow_empty:
            raise LoadError(f"The input has no rows for {table}. To empty it, give --allow_empty.")

    def check_input(self, *, bounded: bool) -> None:
        if bounded and self.commit == "chunk" and self.mode == "upsert":
            raise UsageError("--mode=upsert needs the whole input to find each key's last row, so not --commit=chunk.")
        if not bounded and (self.commit != "chunk" or self.load_id or self.only_new_files):
            raise UsageError('An input that never ends needs commit="chunk", and has no load_id or only_new_files.')

    def check_saved(self) -> None:
        """A saved job cannot tell a new run from a restart, so running it again must be harmless."""
        if self.mode == "append" and not self.only_new_files:
            raise UsageError(
                "A saved job cannot tell a new run from a restart, so it could append its rows twice. "
                "Load files with --only_new_files, or choose another --mode."
            )
        if self.load_id or self.commit == "chunk":
            raise UsageError("A saved job has one ID for all of its runs, so not --load_id or --commit=chunk.")
