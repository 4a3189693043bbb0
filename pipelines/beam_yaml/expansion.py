"""From a template's rendered text to its steps, with messages in place of Beam's tracebacks."""

import json
from typing import Any

import apache_beam as beam
import jsonschema
import yaml
from apache_beam.yaml import yaml_transform
from apache_beam.yaml.yaml_utils import SafeLineLoader

from pipelines.beam_yaml.provider import BeamloadProvider
from pipelines.beam_yaml.wiring import Wiring
from transforms.errors import LoadError, UsageError


def load_spec(text: str, path: str) -> dict[str, Any]:
    try:
        spec = yaml.load(text, Loader=SafeLineLoader)
    except yaml.MarkedYAMLError as error:
        # Its own message quotes the line, which may hold a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(
            f"{path}{line}: {error.problem}. Quote each variable, as in {{{{ table | tojson }}}}."
        ) from None
    except (yaml.YAMLError, ValueError) as error:  # The second is for a date that does not exist.
        raise UsageError(f"{path}: {str(error).splitlines()[0]}.") from None
    if not isinstance(spec, dict) or "pipeline" not in spec:
        raise UsageError(f"{path} is not a Beam YAML pipeline: it has no `pipeline` key.")
    if not isinstance(spec.get("options") or {}, dict):
        raise UsageError(f"{path}: `options` must be a mapping of Beam's options to their values.")
    return spec


def spec_flags(spec: dict[str, Any]) -> list[str]:
    """Its `options`, as on the command line."""
    stated = SafeLineLoader.strip_metadata(spec.get("options") or {})
    if "runner" in stated:
        raise UsageError("Take the runner out of the template's options, and give it as --runner.")
    return [
        f"--{name}" if each is True else f"--{name}={each if isinstance(each, str) else json.dumps(each)}"
        for name, value in stated.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not False and each is not None
    ]


def expand(pipeline: beam.Pipeline, spec: dict[str, Any], path: str) -> Wiring:
    wiring = Wiring.of(pipeline)
    wiring.launched = True
    try:
        yaml_transform.expand_pipeline(pipeline, spec, providers=[BeamloadProvider()], pipeline_path=path)
    except jsonschema.ValidationError as error:
        # It quotes the whole of a mapping that is wrong.
        raise UsageError(f"{path}: {error.message.replace(repr(error.instance), 'This')}.") from None
    except (ValueError, TypeError, LookupError, NotImplementedError) as error:
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, LoadError):
            cause = cause.__cause__
        raise (cause if isinstance(cause, LoadError) else UsageError(f"{path}: {error}")) from None
    wiring.close()
    return wiring
