"""Gives a sample's columns their likely roles, by their names and else by their values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from r2monitor.apps.init.survey import Column
from r2monitor.core.errors import UserError
from r2monitor.decode.formats.table import found_fields
from r2monitor.views.words import printable

# For each role, patterns for a name in lower case with _ between its words. Earlier ones are surer.
_NAMES = {
    "prediction": ("predict(ions?|ed)?|preds?|forecasts?|y_?hat", "estimated?|outputs?|score|eta"),
    "label": ("labels?|actuals?|truth|true|observed|target", "outcome|^y$"),
    "model": ("^model(_name|_id)?$", "model(_name)?$"),
    "time": ("^(time|timestamp|ts|datetime)$", "time|timestamp|ts|date|datetime|day|month|ds|at$"),
    "id": ("^(id|uuid)$", "(request|prediction|inference|event)_id$", "id$|uuid$"),
}
_MAX_SEGMENTS, _MAX_CATEGORIES, _FEW_NUMBERS = 3, 1000, 12
_MAX_COMPARED, _COMPARED_ROWS = 40, 5000


@dataclass
class Guess:
    fields: dict[str, str | None] = field(default_factory=dict)  # by role; None if its namesake is no fit
    by_values: set[str] = field(default_factory=set)  # the roles that no name showed
    segments: list[Column] = field(default_factory=list)
    inputs: list[Column] = field(default_factory=list)


def guess(columns: list[Column], given: Mapping[str, str | None]) -> Guess:
    """`given` has the paths that the user has named, by role."""
    found, left = Guess(), list(columns)

    def give(role: str, column: Column | None) -> None:
        if column and role not in found.fields:
            found.fields[role] = column.path
            left[:] = [one for one in left if one is not column]

    def numeric() -> list[Column]:
        return [one for one in left if one.numbers is not None]

    for role, path in given.items():
        give(role, _column_at(path, columns) if path else None)
    dates = [one for one in left if one.is_time and one.numbers is None]
    stamps = [one for one in numeric() if one.is_time and _is_large(one) and _named("time", [one])]
    give("time", _named("time", dates + stamps) or next(iter(dates), None))
    give("model", _named("model", left))
    give("id", _named("id", [one for one in left if _identifies(one)]))
    give("prediction", _named("prediction", numeric()))
    give("label", _named("label", numeric()))
    known = {role: one for one in columns for role, path in found.fields.items() if path == one.path}
    unnamed = [one for one in numeric() if not _named("prediction", [one])]  # not its bounds, or a rival's
    for role, column in _closest_pair(known, unnamed[:_MAX_COMPARED]).items():
        found.by_values.add(role)
        give(role, column)
    found.fields |= {one.path: None for one in columns if one.path in _NAMES.keys() - found.fields.keys()}
    rest = [one for one in left if one.distinct > 1 and not any(one is date for date in dates + stamps)]
    categories = [one for one in rest if _is_category(one)]
    found.segments = sorted(categories, key=lambda one: (one.numbers is not None, one.distinct))[
        :_MAX_SEGMENTS
    ]
    found.inputs = [one for one in rest if _is_category(one) or (one.numbers is not None and not _is_id(one))]
    return found


def _column_at(path: str, columns: list[Column]) -> Column:
    by_path = {one.path: one for one in columns}
    if path not in by_path:
        raise UserError(printable(f"The sample has no field {path!r}. {found_fields(list(by_path))}"))
    if by_path[path].numbers is None:
        raise UserError(f"The field {path!r} does not hold numbers.")
    return by_path[path]


def _words(column: Column) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\[\d+]", "", column.path))
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def _named(role: str, columns: Iterable[Column]) -> Column | None:
    """The one with the shortest name that fits, so that `forecast` wins over `forecast_upper`."""
    ordered = sorted(columns, key=lambda one: _words(one).count("_"))
    fitting = (
        one for name in _NAMES[role] for one in ordered if re.search(f"(^|_)({name})(_|$)", _words(one))
    )
    return next(fitting, None)


def _is_large(column: Column) -> bool:
    """As a month such as 202603 is, or any time since the epoch. A trip's `time` in minutes is not."""
    return column.numbers is not None and bool(np.nanmin(column.numbers) > 190_000)


def _is_id(column: Column) -> bool:
    return _named("id", [column]) is not None


def _identifies(column: Column) -> bool:
    """An id comes a few times at most, unlike `store_id`. One that is just called `id` is read anyway."""
    return column.path == "id" or 3 * column.distinct > len(column.texts)


def _is_category(column: Column) -> bool:
    is_name = column.numbers is None or _is_id(column)
    most = _MAX_CATEGORIES if is_name else _FEW_NUMBERS * column.is_whole
    return column.distinct <= min(most, len(column.texts) / 2)


def _closest_pair(known: dict[str, Column], candidates: list[Column]) -> dict[str, Column]:
    """For the sides that no name showed, the columns with the best R², if that is above 0."""
    label, prediction = known.get("label"), known.get("prediction")
    if label and prediction:
        return {}
    if label:
        pairs = [{"prediction": one} for one in candidates]
    elif prediction:
        pairs = [{"label": one} for one in candidates]
    else:
        pairs = [{"label": one, "prediction": other} for one, other in permutations(candidates, 2)]
    scored = [(_r2((known | pair)["label"], (known | pair)["prediction"]), pair) for pair in pairs]
    return max(((r2, pair) for r2, pair in scored if 0 < r2 < 1), key=lambda one: one[0], default=(0, {}))[1]


def _r2(label: Column, prediction: Column) -> float:
    assert label.numbers is not None and prediction.numbers is not None
    both = np.flatnonzero(~np.isnan(label.numbers + prediction.numbers))[:_COMPARED_ROWS]
    truth, errors = label.numbers[both], label.numbers[both] - prediction.numbers[both]
    return float(1 - np.mean(errors**2) / truth.var()) if len(both) > 1 and truth.var() else 0
