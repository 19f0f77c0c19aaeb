"""Writes the guesses as YAML, with comments that say what to check."""

import re
import textwrap
from collections.abc import Iterator

import yaml

from r2monitor.apps.init.guess import Guess
from r2monitor.apps.init.survey import Column
from r2monitor.apps.init.trial import Trial
from r2monitor.views.words import printable

_MAX_INPUTS = 10
_ROLES = {
    "prediction": "",
    "label": "the true value",
    "model": "each model is scored on its own",
    "time": "",
    "id": "joins a prediction to a label that comes later",
}
_WITHOUT = {
    "prediction": "none was found; without one, these are labels for predictions from elsewhere",
    "label": "none was found; labels may come later, with the same id",
    "time": "none was found, so records take their time of arrival",
    "id": "none was found; it is needed only if labels come apart from predictions",
}
_BY_VALUES = "check this: a guess from its values alone"
CHOICES = {
    "date_order": ("A date such as 01/02/2026 could be either way round.", "day_first", "month_first"),
    "decimal_mark": ("A number such as 1,234 could have decimals or thousands.", ".", ","),
}
_ZONED = re.compile(r"\d:\d\d(:[\d.]+)? ?(Z|[-+]\d|(?![AP]M)[A-Z]{3})")


def config_lines(
    path: str | None, preset: str | None, columns: list[Column], found: Guess, trial: Trial
) -> Iterator[str]:
    counts = f"{trial.pairs:,} pairs, {trial.predictions:,} lone predictions and {trial.labels:,} lone labels"
    yield f"# Guessed from a sample, whose start gives {counts}."
    yield "# To see how each record is read: r2monitor check THIS_FILE --sample SAMPLE"
    for message, count in trial.rejected.most_common(3):
        yield from _comment(f"It rejects {count:,} as {message}")
    yield "sources:"
    yield "  - type: http # for r2monitor.Client, or POST /v1/records"
    if path:
        yield "  - type: file"
        yield _setting("    path", path, "or a folder, a glob such as logs/*.csv, or s3://BUCKET/FOLDER")
    if preset:
        yield _setting("    format", preset)
    if columns:
        yield from _fields(found)
    yield from _reading(columns, found, trial)
    yield "defaults:"
    sizes = ", ".join(f"{one.distinct:,}" for one in found.segments)
    remark = f"each value is scored on its own too; the sample has {sizes}" if sizes else "fields to slice by"
    yield _setting("  segments", [one.path for one in found.segments], remark)
    if found.inputs:
        yield _setting("  inputs", [one.path for one in found.inputs[:_MAX_INPUTS]], "the model's, to watch")
    yield "  # min_r2: 0.5 # page when R² is surely below this"
    if trial.repeats:
        yield from _comment(trial.repeats, "  ")
        yield "  # join: {distinct_by: [FIELD]}"


def _fields(found: Guess) -> Iterator[str]:
    yield "fields:"
    for role, remark in _ROLES.items():
        if path := found.fields.get(role):
            yield _setting(f"  {role}", path, _BY_VALUES if role in found.by_values else remark)
        elif role in found.fields:
            yield f"  {role}: null # the field of that name seems to hold something else"
        elif role in _WITHOUT:
            yield _setting(f"  # {role}", role, _WITHOUT[role])


def _reading(columns: list[Column], found: Guess, trial: Trial) -> Iterator[str]:
    if trial.date_order:
        yield _setting(
            "date_order", "day_first" if trial.date_order > 0 else "month_first", "as the sample shows"
        )
    for key in open_settings(trial):
        question, *choices = CHOICES[key]
        yield f"# {question} Choose one, or such records are rejected:"
        yield from (_setting(f"# {key}", choice) for choice in choices)
    time = next((one for one in columns if one.path == found.fields.get("time")), None)
    if time and time.numbers is None and not _ZONED.search(time.texts[0].as_py()):
        yield "# timezone: Europe/Oslo # these times name no zone, and are read as UTC"


def open_settings(trial: Trial) -> list[str]:
    return sorted(trial.open_settings - ({"date_order"} if trial.date_order else set()))


def _setting(key: str, value: str | list[str], remark: str = "") -> str:
    return f"{key}: {_written(value)}" + (f" # {remark}" if remark else "")


def _written(value: str | list[str]) -> str:
    """On one line, and so that a name is never read as anything but text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    style = None if value.isprintable() else '"'
    text = yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, allow_unicode=True, width=2**30
    )
    return re.sub(r"\$\{\w+\}", r"$\g<0>", text.strip()[1:-1])


def _comment(text: str, indent: str = "") -> Iterator[str]:
    return (f"{indent}# {line}" for line in textwrap.wrap(printable(text), 108))
