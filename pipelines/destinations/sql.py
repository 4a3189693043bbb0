"""Any other database, by its SQLAlchemy URL."""

import re

from connectors.sql import SqlWrite
from connectors.sql.database import Address
from pipelines.destinations import Output, table_name, table_options
from pipelines.options import Options
from pipelines.passwords import by_reference, refuse_if_remote
from pipelines.runner import Runner
from transforms import Rejects, UsageError


def destination(options: Options, runner: Runner, rejects: Rejects) -> Output:
    url, reference = without_password(options.output or "", runner)
    arguments = table_options(options) | options.pick("password")
    arguments.setdefault("password", reference)
    return Output(SqlWrite(url, table_name(options), rejects=rejects, **arguments))


def without_password(text: str, runner: Runner) -> tuple[str, str | None]:
    """The address, and a reference to the password that it held."""
    address = Address.at(text)
    if address.is_sqlite and not runner.workers_share_process:
        raise UsageError("Workers run elsewhere, so they cannot share an SQLite file. Load into a server.")
    url = address.url
    literal = url.password or url.query.get("password") or url.query.get("passwd")
    url = url._replace(password=None).difference_update_query(["password", "passwd"])
    if re.search(r"(?i)pwd|password|token|secret", str(dict(url.query))):
        refuse_if_remote(runner)
    return url.render_as_string(), by_reference(str(literal), runner) if literal else None
