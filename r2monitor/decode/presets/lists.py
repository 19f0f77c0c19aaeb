"""Passes over a column of JSON values. Each leaves the loop to a built-in where it can."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np

from r2monitor.core.arrays import Bools

Column = list[Any]


def kinds(column: Column) -> set[type]:
    return set(map(type, column))


def has_value(column: Column) -> Bools:
    if all(column):
        return np.ones(len(column), bool)
    return np.frombuffer(bytes(map(is_not, column, repeat(None))), bool)


def rows_where(chosen: Bools) -> Sequence[int]:
    return range(len(chosen)) if chosen.all() else np.flatnonzero(chosen).tolist()


def take(column: Column, rows: Iterable[int]) -> Column:
    return column[:] if rows == range(len(column)) else [column[row] for row in rows]


def put(column: Column, rows: Iterable[int], values: Column) -> None:
    if rows == range(len(column)):
        column[:] = values
    else:
        for row, value in zip(rows, values, strict=True):
            column[row] = value


def either(chosen: Bools, these: Column, others: Column) -> Column:
    if these is others or chosen.all():
        return these
    if not chosen.any():
        return others
    return [this if own else other for own, this, other in zip(chosen.tolist(), these, others, strict=True)]
