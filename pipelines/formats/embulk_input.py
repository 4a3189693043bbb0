"""The `in:` section of an Embulk file."""

import glob
import os
import re
from dataclasses import dataclass

from connectors import JsonRead, files
from connectors.embulk.columns import Declared
from connectors.embulk.csv import EmbulkCsv
from connectors.embulk.dialect import Dialect
from connectors.file_read import FileRead, checked_encoding
from connectors.sink import Sink
from pipelines.formats.embulk_file import REQUIRED, Section
from transforms import FlattenRecords
from transforms.arrow_values import JSON
from transforms.cast.ruby_pattern import EPOCH_SECONDS, RubyPattern
from transforms.cast.spelling import zone_named
from transforms.column_types import TIMESTAMPTZ
from transforms.errors import LoadError, UsageError
from transforms.paths import Path, dotted
from transforms.value_types import VALUE_TYPES

_DEFAULT_FORMAT = "%Y-%m-%d %H:%M:%S.%N %z"
_NEWLINES = {"CRLF": "\r\n", "LF": "\n", "CR": "\r"}
_JAVA_CHARSETS = {"ms932": "cp932", "windows-31j": "cp932"}


@dataclass(frozen=True)
class Input:
    section: Section
    parser: Section
    is_json: bool
    columns: list[Declared]  # A JSON parser may declare none.
    stops_on_invalid_record: bool

    @classmethod
    def of(cls, section: Section, *, json_payload: bool) -> "Input":
        section.choice("type", {"file": None})
        parser = section.section("parser")
        # The parser `none` gives each line as it is, so as a payload its file is JSON Lines.
        is_json = parser.choice("type", {"csv": False, "json": True} | ({"none": True} if json_payload else {}))
        zone, pattern = parser.text("default_timezone", "UTC"), parser.text("default_timestamp_format", _DEFAULT_FORMAT)
        declared = parser.sections("columns", () if is_json else REQUIRED)
        columns = [_column(each, zone, pattern, is_json) for each in declared]
        if len({each.name for each in columns}) < len(columns) or not (columns or is_json):
            raise UsageError(f"{parser.place} columns must name each column, and each only once.")
        return cls(section, parser, is_json, columns, parser.flag("stop_on_invalid_record"))

    def paths(self) -> list[str]:
        """Every file whose path starts with the prefix, in folders below it too."""
        prefix, last = self.section.text("path_prefix"), self.section.optional("last_path")
        follow = self.section.flag("follow_symlinks")
        found = []
        for start in glob.glob(glob.escape(prefix) + "*", include_hidden=True):
            if not os.path.isdir(start):
                found.append(start)
            elif follow or not os.path.islink(start):
                walk = os.walk(start, onerror=_refuse_unlisted, followlinks=follow)
                found += [os.path.join(folder, name) for folder, _, names in walk for name in names]
        if not found:
            raise LoadError(f"No file's path starts with {prefix}. Check path_prefix, and the current folder.")
        return sorted(path for path in found if last is None or os.path.normpath(path) > os.path.normpath(last))

    def source(self, paths: list[str], sink: Sink, *, flatten: bool) -> FileRead:
        """`flatten` asks for all of a JSON record's values as columns."""
        parser = self.parser
        self._check_decoders(paths)
        charset = parser.text("charset", "UTF-8")
        encoding = checked_encoding(_JAVA_CHARSETS.get(charset.lower(), charset))
        newline = parser.choice("newline", _NEWLINES, "\r\n")
        if self.is_json:
            parser.choice("invalid_string_escapes", {"PASSTHROUGH": None}, None)
            parser.flag("flatten_json_array")  # An array of records is always read as its records.
            kept = [dotted(each.path) for each in self.columns]
            return JsonRead(
                paths,
                batched=True,
                records=dotted(_pointer(parser, "root")) or None,
                flatten=FlattenRecords(fields=kept, keep=kept) if kept or flatten else None,
                encoding=encoding,
                sink=sink,
            )
        parser.choice("quotes_in_quoted_fields", {"ACCEPT_ONLY_RFC4180_ESCAPED": None}, None)
        file_format = EmbulkCsv(
            names=tuple(each.name for each in self.columns),
            dialect=_dialect(parser),
            encoding=encoding,
            skip_header_lines=parser.number("skip_header_lines", int(parser.flag("header_line"))),
            null_string=parser.optional("null_string"),
            newline=newline,
            allow_optional_columns=parser.flag("allow_optional_columns"),
            allow_extra_columns=parser.flag("allow_extra_columns"),
        )
        return FileRead(paths, file_format, None, sink=sink)

    def _check_decoders(self, paths: list[str]) -> None:
        for decoder in self.section.sections("decoders"):
            codec = decoder.choice("type", {"gzip": "gzip", "bzip2": "bz2"})
            if odd := [path for path in paths if files.InputFile(path, 0, 0).codec != codec]:
                raise UsageError(f"Files are decompressed by their names, so end {odd[0]} in .gz or .bz2, as it is.")


def _refuse_unlisted(error: OSError) -> None:
    """`os.walk` would pass over the folder, and its files would not be missed."""
    raise LoadError(f"Cannot list {error.filename}: {error.strerror}.")


def _column(column: Section, zone: str, pattern: str, is_json: bool) -> Declared:
    name, column_type = column.text("name"), column.choice("type", VALUE_TYPES | {"json": JSON})
    if column_type == TIMESTAMPTZ:
        pattern, zone = column.text("format", pattern), column.text("timezone", zone)
    ruby = RubyPattern(pattern, zone_named(zone))
    if column_type == TIMESTAMPTZ and pattern != EPOCH_SECONDS:
        ruby.spelling()
    return Declared(name, (is_json and _pointer(column, "element_at")) or (name,), column_type, ruby)


def _pointer(section: Section, key: str) -> Path:
    pointer = section.text(key, "")
    if not re.fullmatch("(/[^/]+)*/?", pointer):
        raise UsageError(f"{section.place} {key} is a JSON pointer, such as /data/items.")
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/") if part)


def _dialect(parser: Section) -> Dialect:
    delimiter, quote, escape = (
        parser.text("delimiter", ","),
        parser.optional("quote", '"'),
        parser.optional("escape", "\\"),
    )
    if not delimiter or re.search("[\r\n]", delimiter) or max(len(quote or ""), len(escape or "")) > 1:
        raise UsageError(f"{parser.place} quote and escape are one character or null, and delimiter has one or more.")
    return Dialect(
        delimiter=delimiter,
        quote=quote or None,
        escape=escape or None,
        trim_if_not_quoted=parser.flag("trim_if_not_quoted"),
        comment_line_marker=parser.optional("comment_line_marker"),
        max_quoted_size_limit=parser.number("max_quoted_size_limit", 131_072),
    )
