"""A container in GridDB."""

from contextlib import closing

from connectors import GridDbWrite
from connectors.griddb.api import Api
from pipelines.destinations import Output, table_name
from pipelines.options import Options
from pipelines.passwords import without_url_password
from pipelines.runner import Runner
from transforms import Rejects


def destination(options: Options, runner: Runner, rejects: Rejects) -> Output:
    url, password = without_url_password(options.output or "", runner)
    arguments = options.pick("password", "key", "time_series", "types", "date_format", "timezone", "verify")
    arguments.setdefault("password", password)
    container = None if url.rstrip("/").count("/") > 4 else table_name(options)
    sink = GridDbWrite(url, container, rejects=rejects, raise_on_refusal=False, **arguments)

    def is_missing() -> bool:
        with closing(Api(sink.address)) as api:
            return api.describe() is None

    return Output(sink, wants_types=is_missing)
