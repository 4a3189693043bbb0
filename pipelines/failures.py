"""Making sense of a failed job. Of a worker's error, runners pass on only the text of its traceback."""

import re

from transforms.errors import LoadError, OutcomeUnknownError

# A message may have many lines. Beam appends the step's name to the last error of a chain.
_OURS = re.compile(r"transforms\.errors\.(\w+): ((?:(?!transforms\.errors\.\w+: ).)*?) \[while running", re.DOTALL)
_NOT_INSTALLED = re.compile(r"No module named '(connectors|transforms|pipelines)'")
_ENDED = re.compile(r"failed in state|Dataflow pipeline failed")


class JobLostError(OutcomeUnknownError):
    """The command lost touch with a job that may still be running."""


def failure_of(error: Exception, otherwise: Exception | None = None) -> Exception:
    text = str(error)
    if told := _OURS.findall(text):
        kind, message = told[-1]
        return (OutcomeUnknownError if kind == "OutcomeUnknownError" else LoadError)(message)
    if otherwise or isinstance(error, LoadError):
        return otherwise or error
    if _NOT_INSTALLED.search(text):
        return LoadError("The workers lack Beamload. Install it in their image, or send it with --setup_file.")
    causes = [line.strip() for line in text.splitlines() if re.search(r"(Error|Exception)\b.*: ", line)] or [text]
    cause = f"{causes[-1][-500:].rstrip('.')}. --verbose shows the runner's whole account."
    if _ENDED.search(text):
        return LoadError(f"The job failed: {cause}")
    return JobLostError(f"Cannot start or watch the job: {cause}")


def without_step_name(error: BaseException) -> str:
    return re.sub(r" \[while running '.*'\]$", "", str(error))
