"""OpenTSDB."""

from connectors.opentsdb import OpenTsdbWrite
from pipelines.destinations import Output
from pipelines.options import Options
from pipelines.passwords import without_url_password
from pipelines.runner import Runner
from transforms import Rejects

_OPTIONS = (
    *("timestamp", "metrics", "tags", "fixed_tags", "metric_prefix", "integers"),
    *("date_format", "timezone", "truncate_timestamps"),
    *("batch_size", "flush_interval", "in_flight", "sync", "sync_timeout", "answer", "gzip", "request_bytes"),
    *("timeout", "retry_seconds", "password", "bearer", "verify", "client_certificate"),
)


def destination(options: Options, runner: Runner, rejects: Rejects) -> Output:
    url, reference = without_url_password(options.output or "", runner)
    arguments = options.pick(*_OPTIONS)
    arguments.setdefault("password", reference)
    return Output(OpenTsdbWrite(url, rejects=rejects, raise_on_refusal=False, **arguments))
