"""Array helpers for grouping rows, and for tables that grow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from r2monitor.core.timebase import NEVER

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Table = NDArray[Any]  # a structured array


def dense(keys: Ints) -> tuple[Ints, Ints]:
    """Numbers the distinct keys in ascending order. Returns each row's number, and the keys."""
    if not len(keys):
        return keys, keys
    low, high = int(keys.min()), int(keys.max())
    if low == high:
        return np.zeros(len(keys), np.int64), keys[:1]
    if high - low > 8 * len(keys) + 1024:
        distinct, codes = np.unique(keys, return_inverse=True)
        return codes, distinct
    offsets = keys - low
    seen = np.zeros(high - low + 1, bool)
    seen[offsets] = True
    distinct = np.flatnonzero(seen)
    if len(distinct) == len(seen):
        return offsets, distinct + low
    numbers = np.empty(len(seen), np.int64)
    numbers[distinct] = np.arange(len(distinct))
    return numbers.take(offsets), distinct + low


def group_by(*keys: Ints) -> tuple[Ints, Ints]:
    """Numbers the distinct combinations, sorted by the first key, then the next.

    Returns each row's group, and the last row of each group.
    """
    group, distinct = dense(keys[0])
    size = len(distinct)
    for key in keys[1:]:
        if not len(key) or (low := int(key.min())) == (high := int(key.max())):
            continue
        if high - low > len(key):  # or the combined numbers could overflow
            key, distinct = dense(key)
            low, high = 0, len(distinct) - 1
        group, distinct = dense(group * (high - low + 1) + (key - low if low else key) if size > 1 else key)
        size = len(distinct)
    if len(group) > 32 * size and is_sorted(group):
        return group, group.searchsorted(np.arange(size), "right") - 1
    last = np.empty(size, np.int64)
    last[group] = np.arange(len(group))
    return group, last


class Groups:
    """Sums rows by group, and spreads a value per group over its rows."""

    def __init__(self, group: Ints, size: int) -> None:
        self._group, self._size = group, size
        # Long runs are summed several times as fast as scattered rows.
        self._runs = len(group) > 32 * size and is_sorted(group)
        if self._runs:
            edges = np.searchsorted(group, np.arange(size + 1))
            self.counts, self.member = np.diff(edges), np.maximum(edges[1:] - 1, 0)
            self._filled = np.flatnonzero(self.counts)
            self._starts = edges[self._filled]
        else:
            self.counts, self.member = np.bincount(group, minlength=size), np.zeros(size, np.int64)
            self.member[group] = np.arange(len(group))

    def sum(self, values: Floats) -> Floats:
        group = self._group
        if self._runs:
            group, values = self._filled, np.add.reduceat(values, self._starts)
        return np.bincount(group, values, self._size).astype(np.float64, copy=False)

    def spread(self, values: Floats) -> Floats:
        return np.repeat(values, self.counts) if self._runs else values.take(self._group, mode="clip")


def group_max(times: Ints, group: Ints, size: int) -> Ints:
    """NEVER for an empty group."""
    if size == 1:
        return np.full(1, times.max(initial=NEVER))
    latest = np.full(size, NEVER)
    np.maximum.at(latest, group, times)
    return latest


def group_sizes(group: Ints, size: int) -> Ints:
    """As `bincount`, which is at its slowest when all rows are of one group."""
    if len(group) and group[0] == group[-1] and (group == group[0]).all():
        return np.where(np.arange(size) == group[0], len(group), 0)
    return np.bincount(group, minlength=size)


def first_rows(group: Ints, size: int) -> Ints:
    first = np.empty(size, np.int64)
    first[group[::-1]] = np.arange(len(group) - 1, -1, -1)
    return first


def run_starts(values: NDArray[Any]) -> Bools:
    """Marks each row that differs from the one before."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def rank_in_run(values: Ints) -> Ints:
    """How many equal values stand directly before each one."""
    rows = np.arange(len(values))
    return rows - np.maximum.accumulate(np.where(run_starts(values), rows, 0))


def ranges(start: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Many `range(start, stop)` end to end: which range each number is from, and the numbers."""
    lengths = np.maximum(stop - start, 0)
    owner = np.repeat(np.arange(len(start)), lengths)
    return owner, np.arange(len(owner)) + np.repeat(start + lengths - np.cumsum(lengths), lengths)


def is_sorted(values: Ints) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def stable_order(group: Ints) -> Ints:
    # NumPy sorts 16-bit keys by radix, several times faster.
    small = len(group) and group.max() < 2**16
    return np.argsort(group.astype(np.uint16) if small else group, kind="stable")


def running_max(values: Ints, group: Ints) -> Ints:
    """The largest value so far within each row's group. Exact up to 2**53."""
    if is_sorted(values):
        return values
    if group.min() == group.max():
        return np.maximum.accumulate(values)
    order = stable_order(group)
    # Complex numbers compare by their real part first, so each new group starts afresh.
    keyed = np.empty(len(values), complex)
    keyed.real, keyed.imag = group[order], values[order]
    result = np.empty_like(values)
    result[order] = np.maximum.accumulate(keyed).imag
    return result


def with_slack(size: int) -> int:
    return size + size // 8 + 4


def grown(array: NDArray[Any], size: int, fill: Any = None) -> NDArray[Any]:
    """The array with room for `size` rows. New rows are zero, which costs no memory until used, or `fill`."""
    if size <= len(array):
        return array
    larger = np.zeros(with_slack(size), array.dtype)
    _rows(larger)[: len(array)] = _rows(array)
    if fill is not None:
        _rows(larger)[len(array) :] = _rows(np.array([fill], array.dtype))
    return larger


def _rows(array: NDArray[Any]) -> NDArray[Any]:
    """As plain bytes, which are copied much faster than field by field."""
    return array.view(f"V{array.itemsize}")


def blank_row(**fields: Any) -> Table:
    """One row of a table, typed and shaped after the given starting values."""
    values = {name: np.asarray(value) for name, value in fields.items()}
    row = np.zeros((), np.dtype([(name, one.dtype, one.shape) for name, one in values.items()], align=True))
    for name, value in values.items():
        row[name] = value
    return row
