"""Vertica: a vertica:// URL."""

from connectors import VerticaCopyWrite
from connectors.vertica.server import parse_url
from connectors.vertica.session import ATOMIC_ONLY
from pipelines.destinations import Output, table_name, table_options
from pipelines.options import Options
from pipelines.passwords import without_url_password
from pipelines.runner import Runner
from transforms import Rejects, UsageError

_OWN_OPTIONS = ("copy_mode", "pool", "compress", "resource_pool", "json_payload", "column_options")


def destination(options: Options, runner: Runner, rejects: Rejects) -> Output:
    url, arguments = options.output or "", table_options(options)
    arguments |= options.pick("staging_schema", "password", *_OWN_OPTIONS)
    if arguments.pop("commit", "atomic") != "atomic":
        raise UsageError(ATOMIC_ONLY)
    if "timezone" in arguments:
        arguments["default_timezone"] = arguments.pop("timezone")
    parse_url(url)  # A malformed one may not give up all of its password.
    url, reference = without_url_password(url, runner)
    arguments.setdefault("password", reference)
    return Output(VerticaCopyWrite(url, table_name(options), rejects=rejects, **arguments))
