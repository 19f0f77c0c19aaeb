"""What an alert is made of, whichever program evaluates it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# Replicas share these labels and differ in others, so aggregating by them gives one alert for all.
JOB = "namespace, job"
MODEL = f"{JOB}, model"
WORST_SEGMENT = "r2monitor_segment_rank"  # where it is 1


class Detail(NamedTuple):
    """A second number for the summary: the highest value of one of the model's metrics."""

    metric: str
    sentence: str  # with {} for the number

    def words(self, value: str) -> str:
        return " " + self.sentence.format(number(value))


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str  # critical pages
    lasting: str
    query: str  # every series that it returns is an alert
    summary: str  # a Go template, in which $value is the query's value
    dashboard: str  # a path below Grafana's root
    detail: Detail | None = None
    names_segment: bool = (
        False  # whether the summary ends with the model's worst segment, if any is in trouble
    )

    def annotations(self, summary: str, grafana_root: str) -> dict[str, str]:
        return {
            "summary": summary,
            "runbook_url": f"docs/runbooks.md#{self.name.lower()}",
            "dashboard_url": grafana_root + self.dashboard,
        }


Groups = Mapping[str, Sequence[Alert]]


def number(value: str = "$value") -> str:
    """The value's size. Three digits, but 12345 rather than 1.23e+04."""
    large = f"or (ge {value} 100.0) (le {value} -100.0)"
    return f'{{{{ printf (or (and ({large}) "%.0f") "%.3g") {value} | reReplaceAll "^-" "" }}}}'


def dashboard_path(uid: str, *labels: str) -> str:
    return f"d/{uid}?" + "&".join(f"var-{name}={_in_url(f'$labels.{name}')}" for name in labels)


def _in_url(label: str) -> str:
    """Without `with`, Grafana writes "<no value>" for a label that the series lacks."""
    return f"{{{{ with {label} }}}}{{{{ . | urlquery }}}}{{{{ end }}}}"


def segment_words(labels: str) -> str:
    """Takes the template's way to the labels of a series of `WORST_SEGMENT`."""
    query = "&".join(f"{name}={_in_url(f'{labels}.{name}')}" for name in ("model", "dimension", "segment"))
    name = f"{{{{ {labels}.dimension }}}}={{{{ {labels}.segment }}}}"
    return f" Its worst segment is {name}: http://{{{{ {labels}.instance }}}}/?{query}"
