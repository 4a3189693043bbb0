"""The options of `pipelines.fetch`."""

from dataclasses import dataclass

from pipelines.options import BAD_ROWS, PLACES, RUNNING, WRITING, Options, option

OFFERED = (
    *("model", "config", "models", "new_columns", "null", "timeout", "retry_seconds", "parallel", "max_bytes"),
    *("max_pages", "max_rejects", "rejects", "report", "runner", "verbose"),
)


@dataclass(frozen=True)
class FetchOptions(Options):
    # fmt: off
    model: list[str] | tuple[()] = option(PLACES, "MODEL", "default: all in the ini file", (), flags=["model"],
                                          nargs="*")
    config: str = option(PLACES, "FILE", "default: dbfetch.ini", "dbfetch.ini", flags=["-c", "--config"])
    models: str = option(PLACES, "FOLDER", "default: models", "models", flags=["-m", "--models"])
    new_columns: str | None = option(WRITING, "CHOICE", "for keys that a model without delete_undef lacks: "
                                     "fail (default) rejects the record, add or ignore")
    max_rejects: str = option(BAD_ROWS, "N|N%", "past this, store nothing (default: store the good rows, and fail)", "")
    verbose: bool = option(RUNNING, None, "show Beam's log, and tracebacks", flags=["-v", "--verbose"])
    # fmt: on

    def patterns_read(self) -> list[str]:
        return [self.config]
