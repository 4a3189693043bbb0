"""Which of a row's fields make its points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from transforms.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class OpenTsdbMapper:
    """By default a row is one point, in the fields `metric`, `timestamp`, `value` and `tags`.

    ::

        OpenTsdbMapper(timestamp="taken_at", metrics=["temperature", "humidity"], tags=["room"], metric_prefix="home.")

    Args:
        timestamp: The field with the time: a date and time, or seconds or milliseconds since 1970.
        metrics: For wide rows, the fields that each give a point, or a mapping from them to their metrics' names. A
            NULL gives no point.
        tags: The fields that each give a tag, or a mapping from them to their tags' keys. A NULL gives no tag.
        metric: Without `metrics`, the field that holds the metric's name.
        value: Without `metrics`, the field that holds the value.
        tag_pairs: A field that holds many tags: a dict, a JSON object, or text such as `host=a rack=2`. By default
            `tags`, if neither `metrics` nor `tags` is given.
        fixed_tags: Tags that every point gets, unless its row has the same key.
        metric_prefix: Put before each metric's name.
    """

    timestamp: str = "timestamp"
    metrics: str | Sequence[str] | Mapping[str, str] = ()
    tags: str | Sequence[str] | Mapping[str, str] = ()
    metric: str = "metric"
    value: str = "value"
    tag_pairs: str | None = None
    fixed_tags: Mapping[str, str] = field(default_factory=dict)
    metric_prefix: str = ""

    def __post_init__(self) -> None:
        if self.metrics and not (self.tags or self.tag_pairs or self.fixed_tags):
            raise UsageError("OpenTSDB needs a tag on every point. Give --tags=COLUMN or --fixed_tags=KEY:VALUE.")
        for names in (self.metric_names, self.tag_keys):
            if len(set(names.values())) < len(names):
                raise UsageError(f"Two fields have one name in {', '.join(names.values())}. Give each its own.")

    @property
    def metric_names(self) -> dict[str, str]:
        return _by_field(self.metrics)

    @property
    def tag_keys(self) -> dict[str, str]:
        return _by_field(self.tags)

    @property
    def pairs_field(self) -> str | None:
        return self.tag_pairs or (None if self.metrics or self.tags else "tags")


def _by_field(names: str | Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(names, Mapping):
        return dict(names)
    return {name: name for name in ([names] if isinstance(names, str) else names)}
