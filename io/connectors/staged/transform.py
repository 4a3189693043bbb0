"""The graph of a staged load."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from connectors.files import InputFile
from connectors.sink import FileChooser, Sink, runs_in_process, temp_folder
from connectors.staged.destination import Destination, Run
from connectors.staged.history import files_to_read
from connectors.staged.load import Load
from connectors.staged.policy import Policy
from connectors.staged.publish import publish
from connectors.staged.writer import Write
from transforms.cast import Spelling
from transforms.errors import UsageError
from transforms.rejects import Rejects


class StagedWrite(Sink):
    def __init__(
        self,
        destination: Destination,
        policy: Policy,
        spelling: Spelling,
        rejects: Rejects | None,
        *,
        raise_on_refusal: bool,
    ) -> None:
        super().__init__(rejects, raise_on_refusal=raise_on_refusal)
        self._destination = destination
        self._policy = policy
        self._spelling = spelling
        self._chooses_files = False

    def file_chooser(self) -> FileChooser:
        """For a source that feeds this sink alone: a function that leaves out the files that it need not read."""
        self._chooses_files = True
        if not self._policy.only_new_files and not self._policy.load_id:
            return list
        return partial(_choose_files, self._destination, Run(secrets.token_hex(8), self._policy, in_process=False))

    def display_data(self) -> dict[str, Any]:
        policy = {name: value for name, value in asdict(self._policy).items() if value}
        listed = {name: ", ".join(value) for name, value in policy.items() if isinstance(value, tuple)}
        return super().display_data() | policy | listed | {"table": self._destination.table}

    def new_load(self, *, folder: str | None = None, in_process: bool = False) -> Load:
        run = Run(secrets.token_hex(8), self._policy, in_process, saved=self._saved)
        file = self._reject_file(self._destination.table, run.id, folder)
        return Load(run, self._destination, self._spelling, self.rejects.limit, file)

    def expand(self, rows: PCollection[Any]) -> Any:
        """Returns a `WriteResult`. Beam would take that annotation for a type hint, and warn."""
        self._policy.check_input(bounded=rows.is_bounded)
        if self._policy.only_new_files and not self._chooses_files:
            raise UsageError(
                "only_new_files needs the source to know this sink. Give it sink=, as in CsvRead(..., sink=write)."
            )
        if self._delivery and self._policy.load_id:
            raise UsageError("A source with a position has new input each time, so not --load_id.")
        if self._delivery and self._policy.mode == "replace" and not self._delivery.positions.commits_with_rows:
            raise UsageError("--mode=replace needs the whole input, but a source with a position gives only its news.")
        self._note_if_saved(rows)
        if self._saved:
            self._policy.check_saved()
        load = self.new_load(folder=temp_folder(rows), in_process=runs_in_process(rows))
        return self._write(rows, load, Write(load, bounded=rows.is_bounded), "Publish" >> beam.Map(_publish, load))


def _choose_files(destination: Destination, run: Run, files: Sequence[InputFile]) -> list[InputFile]:
    with closing(destination.open(run)) as session:
        return files_to_read(files, session.history(), run.policy)


def _publish(outputs: Any, load: Load) -> Any:
    return publish(load, outputs)
