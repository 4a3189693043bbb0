"""A template's text and its parameters, which are its Jinja variables.

A variable that is named after a transform, such as `PostgresWrite`, stands for all of the loader's options that the
transform has as settings. It holds those that were given.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
from apache_beam.io.filesystems import FileSystems
from apache_beam.yaml import yaml_transform
from jinja2 import meta, nodes

from connectors import files
from pipelines.beam_yaml.catalog import NAMES, SINKS, STEPS, settings_of
from pipelines.beam_yaml.extra_steps import SHARED_WITH_SINKS, as_pairs
from pipelines.options import Options
from transforms.errors import LoadError, UsageError

SHIPPED = Path(__file__).parent.parent / "templates"
OPTIONS = {each.name: each for each in Options.declared()}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*_to_*.yaml"))


@dataclass(frozen=True)
class Template:
    path: str
    text: str

    @classmethod
    def read(cls, file: str) -> "Template":
        """From a path, or by the name of a shipped one."""
        name = file.removeprefix("templates/").removesuffix(".yaml")
        if not files.exists(file) or Path(file).is_dir():
            if name not in shipped_names():
                raise UsageError(f"There is no file {file}. The shipped templates are {', '.join(shipped_names())}.")
            file = str(SHIPPED / f"{name}.yaml")
        with files.explained(f"Cannot read {file}"), files.open_stored(file) as stored:
            content = stored.read()
        try:
            return cls(file, content.decode("utf-8-sig"))
        except UnicodeError:
            raise LoadError(f"{file} is not UTF-8 text.") from None

    @property
    def name(self) -> str:
        return Path(self.path).stem

    @cached_property
    def variables(self) -> set[str]:
        used = {name for tree in self._trees for name in meta.find_undeclared_variables(tree)}
        assigned = {each.name for tree in self._trees for each in tree.find_all(nodes.Name) if each.ctx == "store"}
        return used - assigned - {"datetime"}  # Beam supplies it.

    @cached_property
    def required(self) -> list[str]:
        """The variables that have no default, and are never asked whether they are defined."""
        guards = (each for tree in self._trees for each in tree.find_all((nodes.Filter, nodes.Test)))
        guarded = {
            getattr(each.node, "name", None) for each in guards if each.name in ("default", "d", "defined", "undefined")
        }
        return [name for name in self.parameters if name in self.variables and name not in guarded]

    @cached_property
    def parameters(self) -> list[str]:
        """The loader's options in their own order, and then the template's own."""
        taken = self.variables.union(*self.options_by_transform.values())
        return [name for name in OPTIONS if name in taken] + sorted(self.variables - set(OPTIONS) - set(NAMES))

    @cached_property
    def options_by_transform(self) -> dict[str, list[str]]:
        """Each goes to one place: a variable of its name, or else a sink, a step or a source, in that order."""
        free, routed = [name for name in OPTIONS if name not in self.variables], {}
        named = self.variables & set(NAMES)
        for transform in sorted(named, key=lambda name: (name not in SINKS, name not in STEPS, name == "Shape", name)):
            routed[transform] = [name for name in free if name in settings_of(transform)]
            free = [name for name in free if name not in routed[transform]]
        if "Shape" in routed:
            routed["Shape"] += SHARED_WITH_SINKS
        return routed

    def render(self, given: Mapping[str, Any]) -> str:
        grouped = {
            transform: {name: given[name] for name in names if name in given}
            for transform, names in self.options_by_transform.items()
        }
        if "Shape" in grouped:  # `tojson` sorts a mapping, and the order here is that of the new columns.
            grouped["Shape"] = as_pairs(grouped["Shape"])
        try:
            text = yaml_transform.expand_jinja(self.text, {**given, **grouped}, self._folders)
        except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
            raise UsageError(f"{self.path}: {error}.") from None
        return "\n" * _comment_lines(self.text) + text

    @property
    def _folders(self) -> list[str]:
        return [FileSystems.split(self.path)[0], str(SHIPPED)]

    @cached_property
    def _trees(self) -> list[nodes.Template]:
        try:
            return list(self._parse(self.text, set()))
        except jinja2.TemplateSyntaxError as error:
            raise UsageError(f"{self.path}, line {error.lineno}: {error.message}") from None
        except jinja2.TemplateNotFound as error:
            raise UsageError(f"{self.path} includes {error.name}, which does not exist.") from None

    def _parse(self, text: str, seen: set[str]) -> Iterator[nodes.Template]:
        environment = jinja2.Environment()
        yield (tree := environment.parse("\n" * _comment_lines(text) + yaml_transform.strip_leading_comments(text)))
        for name in filter(None, meta.find_referenced_templates(tree)):
            if name not in seen:
                seen.add(name)
                loader = yaml_transform._BeamFileIOLoader([*self._folders, str(SHIPPED.parent.parent), "."])
                yield from self._parse(loader.get_source(environment, name)[0], seen)


def _comment_lines(text: str) -> int:
    """Beam takes the opening comment away, which would shift the lines that messages name."""
    return text.count("\n") - yaml_transform.strip_leading_comments(text).count("\n")
