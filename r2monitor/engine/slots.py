"""Groups records for tallies, by model and by the buckets that they share in every window."""

import copy
import math
from functools import cached_property

import numpy as np

from r2monitor.config.values import WHOLE, Window
from r2monitor.core.arrays import Groups, Ints, group_by, group_max, is_sorted
from r2monitor.core.timebase import NEVER
from r2monitor.engine.clocks import Clocks
from r2monitor.engine.models import Models
from r2monitor.stats.tallies import Rows, periods, place_in_window


def earliest_end(clocks: Clocks) -> Ints:
    """By model, the earliest that its windows are expected to end from now on."""
    trail, settled = clocks.table["trail"], clocks.settled()
    return np.where(trail > NEVER, np.minimum(trail, settled), settled)


class Slots:
    """`of_row` numbers each record's slot. `model` and `time`, the newest, are by slot."""

    def __init__(self, model: Ints, time: Ints, end: Ints, sizes: list[int], buckets: int) -> None:
        self._end, self._sizes = end, sizes
        # One cheap pass first leaves few groups for each window to be asked about.
        self.of_row, last = group_by(model, time * buckets // (math.gcd(*sizes) or 2**62))
        self.model = model[last]
        self.time = time[last] if is_sorted(time) else group_max(time, self.of_row, len(last))
        self._merge(buckets)

    def _merge(self, buckets: int) -> None:
        group, last = group_by(self.model, periods(self.time, self._end[self.model], self._sizes, buckets))
        if len(last) < len(group):
            self.of_row, self.model = group.take(self.of_row), self.model[last]
            self.time = group_max(self.time, group, len(last))

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.of_row, len(self.model))

    def coarser(self, buckets: int) -> "Slots":
        """`buckets` must divide the number that it was made with."""
        slots = copy.copy(self)
        vars(slots).pop("groups", None)
        slots._merge(buckets)
        return slots


def aged(rows: Rows, model: Ints, models: Models, end: Ints, sizes: list[int], buckets: int) -> Rows:
    """Merges rows that no window tells apart any more, and drops those that have left them all."""
    kept = rows.time >= end[model] - models.longest_kept[models.profile[model]]
    rows = rows.where(kept)
    return rows.merged(periods(rows.time, end[model[kept]], sizes, buckets))


def in_window(rows: Rows, clock: Ints, window: Window, buckets: int) -> Rows:
    """`clock` is by owner."""
    if window.name == WHOLE:
        return rows
    return rows.where(place_in_window(rows.time, clock[rows.owner], window.size, buckets) >= 0)
