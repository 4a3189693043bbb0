"""Punch topologies. Each route from an input to a bolt becomes a chain of our transforms."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
from psycopg.conninfo import make_conninfo

from connectors import PostgresWrite, files
from connectors.file_read import FileRead
from connectors.json.chunks import JsonFormat
from connectors.json.reading import Reading
from connectors.sink import WriteResult
from pipelines.formats import RunOptions
from pipelines.formats.punch.steps import HOW_TO_PORT, make_step, settings_in_order
from pipelines.formats.punch.topology import Hop, Node, Topology
from pipelines.job import Job, through
from pipelines.passwords import as_reference
from pipelines.runner import Runner
from transforms import FlattenRecords, Rejects, Select, UsageError
from transforms.paths import dotted, parse_path
from transforms.step import Step

_ADDRESS = {"username": str, "password": str | int | None, "database": str, "table": str}
_PASSED_ON = {
    "hosts": str | list[str],
    "column_names": list[str],
    "allowed_functions": list[str],
    "bulk_size": int,
    "pool_size": int,
    "pool_name": str,
}


def plan(options: RunOptions, beam_flags: Sequence[str]) -> Job:
    if options.file.lower().endswith(".punch"):
        raise UsageError(f"Run the topology that names {options.file}. {HOW_TO_PORT}")
    topology = Topology(Path(options.file))
    routes = [list(topology.routes(output)) for output in topology.outputs]
    spouts = [route[0].node for each in routes for route in each if route[0].node.type == "file_spout"]
    following = bool(spouts and options.pick("follow"))
    runner = Runner(options.runner, beam_flags, following=following)
    if options.rejects and len(topology.outputs) > 1:
        raise UsageError("Each bolt keeps its own rejects, so --rejects needs a topology with one.")
    sinks = [_sink(output, options, runner) for output in topology.outputs]
    chains = [[_chain(route, sink, options) for route in each] for sink, each in zip(sinks, routes, strict=True)]
    if options.commit != "atomic":
        _refuse_second_routes(topology)

    def build(pipeline: beam.Pipeline) -> list[WriteResult]:
        results = []
        for output, sink, branches in zip(topology.outputs, sinks, chains, strict=True):
            ends = [through(pipeline, each, f"{output.component} {n}.") for n, each in enumerate(branches, 1)]
            merged = ends | f"{output.component} inputs" >> beam.Flatten() if ends[1:] else ends[0]
            results.append(merged | output.component >> sink)
        return results

    return Job(
        runner, build, files=[] if following else files.match_files([spout.settings["path"] for spout in spouts])
    )


def _refuse_second_routes(topology: Topology) -> None:
    """A table's ledger lets each line of a file in once, so it would take the second route's rows for a retry."""
    seen: set[tuple[str, str]] = set()
    for bolt in topology.outputs:
        table = repr([bolt.settings.get(key) for key in ("hosts", "database", "table")])
        for spout in (route[0].node for route in topology.routes(bolt) if route[0].node.type == "file_spout"):
            pattern = spout.settings["path"]
            for path in {os.path.abspath(each) for each in [pattern, *(file.path for file in files.find(pattern))]}:
                if (table, path) in seen:
                    raise bolt.error(f"its table gets the lines of {pattern} by two routes. Give --commit=atomic.")
                seen.add((table, path))


def _sink(bolt: Node, options: RunOptions, runner: Runner) -> PostgresWrite:
    bolt.check_settings(_ADDRESS | _PASSED_ON, ["table"])
    settings = bolt.settings
    options.pick("password", "max_rejects", "rejects")
    password = options.password or as_reference(str(settings.get("password") or ""), runner)
    arguments: dict[str, Any] = {"commit": "chunk", **{key: settings[key] for key in _PASSED_ON if key in settings}}
    try:
        return PostgresWrite(
            make_conninfo(user=settings.get("username"), dbname=settings.get("database")),
            settings["table"],
            password=password,
            rejects=Rejects(options.max_rejects or 0, options.rejects),
            raise_on_refusal=False,
            **arguments | options.pick("mode", "key", "commit", "date_format", "timezone", "staging_schema"),
        )
    except UsageError as error:
        raise bolt.error(str(error)) from None


def _chain(route: Sequence[Hop], sink: PostgresWrite, options: RunOptions) -> list[Any]:
    first, steps = route[0], list[Step]()
    for hop in route:
        for key, arguments in () if hop is first else settings_in_order(hop.node):
            if key == "flatten" and len(root := parse_path(str(arguments.get("root")))) > 1:
                # A punchlet's [logs][log] starts with the stream.
                arguments = arguments | {"root": dotted(root[root[0] == first.subscribed.name :])}
            steps.append(make_step(hop.node, key, arguments, sink.rejects))
        streams = [hop.subscribed] if hop is first else [hop.published, hop.subscribed]
        steps += [Select(each.fields, rejects=sink.rejects) for each in streams if each and each.fields]
    if first.node.type == "generator_input":
        return [_generator(first), *steps]
    return _spout(first, steps[bool(first.subscribed.fields) :], sink, options)


def _field_of(hop: Hop) -> str:
    """Where an input puts a line or a plain message."""
    return hop.published.fields[0] if hop.published and hop.published.fields else "log"


def _generator(hop: Hop) -> Any:
    hop.node.check_settings({"messages": list}, ["messages"])
    messages, stream = hop.node.settings["messages"], hop.subscribed.name
    tuples = [each.get(stream) if isinstance(each, dict) else {_field_of(hop): each} for each in messages]
    rows = [each for each in tuples if each is not None]
    if (messages and not rows) or not all(isinstance(row, dict) for row in rows):
        raise hop.node.error(f'a message is a text, or has its fields under a stream, as in {{"{stream}": {{...}}}}.')
    # As one element, they keep their order.
    return "Messages" >> (beam.Create([rows], reshuffle=False) | beam.FlatMap(list))


def _spout(hop: Hop, steps: list[Step], sink: PostgresWrite, options: RunOptions) -> list[Any]:
    """Lines that are flattened first are parsed as they are read."""
    hop.node.check_settings({"path": str, "read_file_from_start": bool}, ["path"])
    field, from_start = _field_of(hop), hop.node.settings.get("read_file_from_start", False)
    if not from_start and not options.follow:
        raise hop.node.error('it reads only lines yet to come. Give --follow, or set "read_file_from_start": true.')
    reading = Reading(are_lines=True, as_text=field)
    if steps and isinstance(flatten := steps[0], FlattenRecords):
        how, steps = flatten.flattening, steps[1:]
        if how.root[:1] != (field,):
            raise hop.node.error(f'its lines are in the field {field!r}, so flatten them with "root": "{field}".')
        reading = Reading((), how.inside(), tuple(flatten.wanted), are_lines=True)
    following = options.pick("follow", "poll_seconds")
    source = FileRead(
        hop.node.settings["path"],
        JsonFormat(reading),
        None,
        from_start=from_start,
        wanted=reading.wanted,
        sink=sink,
        **following,
    )
    return [source, *steps]
