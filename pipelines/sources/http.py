"""JSON at web addresses."""

import logging
import re

from connectors.http_json.read import HttpJsonRead, log
from connectors.sink import Sink
from pipelines.options import Options
from pipelines.passwords import refuse_if_remote
from pipelines.runner import Runner
from pipelines.steps import flattening
from transforms import UsageError

_OPTIONS = (
    *("records", "paging", "location_column", "http_headers", "secret_headers", "bearer", "verify"),
    *("timeout", "retry_seconds", "parallel", "max_bytes", "max_pages", "follow"),
)


def source(options: Options, runner: Runner, sink: Sink) -> HttpJsonRead:
    if options.format not in (None, "json"):
        raise UsageError("Only JSON is read from the web. Download other files first.")
    if options.follow and not options.verbose:
        log.addHandler(logging.StreamHandler())
    reading = options.pick(*_OPTIONS, *(["poll_seconds"] if options.follow else []))
    for url in options.input or []:
        # A password in an address travels as a `RawSecret`, which only this process may see.
        if re.match(r"[^/]*//[^/]*:[^/]*@", url):
            refuse_if_remote(runner)
    return HttpJsonRead(options.input or [], batched=True, flatten=flattening(options), sink=sink, **reading)
