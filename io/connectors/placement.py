"""Where and when a pipeline's steps will run."""

import os

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, PortableOptions

_LOCAL_RUNNERS = {"BundleBasedDirectRunner", "FnApiRunner", "SwitchingDirectRunner"}


def is_local(pipeline: beam.Pipeline) -> bool:
    return type(pipeline.runner).__name__ in _LOCAL_RUNNERS


def saved_as(options: PipelineOptions) -> str | None:
    """The Flink job jar or classic Dataflow template that the graph goes into, to be run any number of times."""
    if "FLEX_TEMPLATE_PYTHON_PY_FILE" in os.environ:
        return None  # A Flex Template's launcher hands each new graph to the service through --template_location.
    path: str | None = options.view_as(PortableOptions).output_executable_path
    return path or options.view_as(GoogleCloudOptions).template_location
