"""Running a pipeline inside the test's own process."""

import uuid
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pvalue import PCollection
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.testing import test_pipeline

_collected: dict[str, list[Any]] = {}


class TestPipeline(test_pipeline.TestPipeline):
    """Beam's own may download the Prism runner. This one names its runner, and never does.

    Args:
        flags: Pipeline options, such as `--max_connections=1`.
        workers: More than one by default, so that a test meets bundles in any order.
    """

    __test__ = False

    def __init__(self, *flags: str, workers: int = 2) -> None:
        options = PipelineOptions([f"--direct_num_workers={workers}", *flags])
        super().__init__(runner=FnApiRunner(), options=options, argv=[])  # type: ignore[no-untyped-call]


def collect(elements: PCollection[Any]) -> list[Any]:
    """A list that holds the elements once the pipeline has run in this process."""
    key = uuid.uuid4().hex
    elements | key >> beam.Map(_remember, key)
    return _collected.setdefault(key, [])


def _remember(element: Any, key: str) -> None:
    _collected[key].append(element)
