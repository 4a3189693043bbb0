"""What earlier loads into a table mean for this one."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from connectors.files import InputFile
from connectors.staged.policy import Policy
from connectors.summary import Summary, blank_summary
from transforms.batch import FileVersion
from transforms.errors import LoadError


@dataclass(frozen=True)
class Record:
    """A published load."""

    load_id: str
    run_id: str
    files: list[FileVersion]
    summary: Summary


@dataclass(frozen=True)
class History:
    record: Record | None  # Of the load with this one's ID.
    files: dict[str, FileVersion]  # By path, what the table has had since it was last replaced.


def files_to_read(files: Sequence[InputFile], history: History, policy: Policy) -> list[InputFile]:
    """Leave out what is loaded already. The rest get digests, so that a later run knows them under a new date."""
    files = [file for file in files if file.size]  # An empty one is never recorded, and may be filled later.
    known = history.files if policy.only_new_files else {}
    if history.record and not policy.only_new_files:
        known = {version.path: version for version in history.record.files}
        if set(known) != {file.version.path for file in files}:
            raise _other_input(history.record)
    for file in files:
        earlier = known.get(file.version.path)
        if earlier and not (earlier.matches(file.version) or earlier.matches(file.with_digest().version)):
            raise LoadError(
                f"{file.path} has changed since it was loaded into this table, so it is different input. Put new rows "
                "in a new file, or load it with neither --only_new_files nor that --load_id."
            )
    return [file.with_digest() for file in files if file.version.path not in known]


def repeated_summary(record: Record, run_id: str, files: Collection[FileVersion], so_far: Summary) -> Summary:
    """The summary of a load whose ID is published already."""
    if record.run_id == run_id:  # A restart, or a retry of a commit that went unanswered.
        return {**record.summary, "first_rejects": so_far["first_rejects"]}
    earlier = {version.path: version for version in record.files}
    same_files = len(files) == len(earlier) and all(each.matches(earlier.get(each.path)) for each in files)
    if (files or so_far["read"]) and not (same_files and so_far["read"] == record.summary["read"]):
        raise _other_input(record)
    note = f"The load {record.load_id!r} was published before, so nothing was done."
    return blank_summary(record.summary["table"]) | {"read": so_far["read"], "skipped": so_far["read"], "notes": [note]}


def check_still_new(files: Iterable[FileVersion], loaded: Collection[str]) -> None:
    if paths := sorted(version.path for version in files if version.path in loaded):
        raise LoadError(f"Another load has loaded {paths[0]} meanwhile. Run this one again.")


def _other_input(record: Record) -> LoadError:
    return LoadError(f"The load ID {record.load_id!r} was published with different input. Give this load another ID.")
