"""Numbers the series: each model's own, and one per segment, up to the cap."""

from collections import Counter
from itertools import repeat

import numpy as np

from r2monitor.core.arrays import Ints, Table, blank_row, first_rows, group_by, grown
from r2monitor.core.batch import Names
from r2monitor.core.timebase import FOREVER
from r2monitor.store.schema import SavedSeries, as_table, from_table

OTHER, MISSING = "__other__", "__missing__"

Key = tuple[int, str | None, str | None]  # model number, dimension, segment

_SERIES = blank_row(model=0, segment=False, other=False, active=False, last_pair=FOREVER)


class SeriesIndex:
    def __init__(self) -> None:
        self.keys: list[Key | None] = []
        self.table: Table = np.zeros(0, _SERIES.dtype)
        self.own = np.zeros(0, np.int64)  # each model's series, by model number
        self.created: list[int] = []  # for the owner to take
        self._active: dict[Key, int] = {}
        self._retired: dict[Key, int] = {}
        self._segments: Counter[tuple[int, str | None]] = Counter()
        self._free: list[int] = []
        # Segments of a field that was taken out of the config: their keys, and when they go. They keep
        # their numbers, and so their data, but are not among `keys`.
        self.hidden: dict[int, tuple[Key, int]] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, key: Key) -> int | None:
        return self._active.get(key, self._retired.get(key))

    def add_model(self, model: int) -> None:
        self._create((model, None, None))

    def segments(
        self, model: Ints, dimension: str, segment: Names, arrival: Ints, caps: Ints, total: int
    ) -> Ints:
        """Each row's series. New values get one in order of `arrival`, while there is room.

        `caps` are by model, and `total` is for all series together.
        """
        group, member = group_by(model, segment.codes)
        names = np.array([value or MISSING for value in segment.values], object)[segment.codes[member]]
        keys: list[Key] = list(zip(model[member].tolist(), repeat(dimension), names.tolist()))
        series = np.fromiter(map(self._active.get, keys, repeat(-1)), np.int64, len(keys))
        if series.min() < 0:
            order = np.argsort(arrival)
            first = first_rows(group[order], len(keys))
            unknown = np.flatnonzero(series < 0)
            unknown = unknown[np.argsort(first[unknown])]
            limits = caps.tolist()
            series[unknown] = [self._find_or_create(keys[row], limits, total) for row in unknown.tolist()]
        return series.take(group)

    def _find_or_create(self, key: Key, caps: list[int], total: int) -> int:
        full = self._segments[key[:2]] >= caps[key[0]] or len(self._active) >= total
        if key not in self._active and key[2] != MISSING and full:
            key = (key[0], key[1], OTHER)
        return self._active[key] if key in self._active else self._create(key)

    def _create(self, key: Key) -> int:
        series = self._retired.pop(key, None)
        if series is None:
            if not self._free:
                self._free.append(len(self.keys))
                self.keys.append(None)
                self.table = grown(self.table, len(self.keys), _SERIES)
            series = self._free.pop()
        self._activate(key, series, FOREVER)
        self.created.append(series)
        return series

    def _activate(self, key: Key, series: int, last_pair: int) -> None:
        self.table[series] = (key[0], key[1] is not None, key[2] == OTHER, True, last_pair)
        if key[1] is None:
            self.own = grown(self.own, key[0] + 1)
            self.own[key[0]] = series
        self.keys[series], self._active[key] = key, series
        self._segments[key[:2]] += key[2] not in (OTHER, MISSING)

    def remove(self, series: Ints, keep_numbers: bool = False) -> None:
        """Frees the series' places under the cap, and unless told to keep them, their numbers."""
        for one in series.tolist():
            if key := self.keys[one]:
                del self._active[key]
                self._segments[key[:2]] -= key[2] not in (OTHER, MISSING)
                if keep_numbers:
                    self._retired[key] = one
                else:
                    self.keys[one] = None
                    self._free.append(one)
            elif self.hidden.pop(one, None):
                self._free.append(one)
        self.table["active"][series] = False

    def hide(self, series: int, until: int) -> None:
        key = self.keys[series]
        assert key
        self.remove(np.array([series]), keep_numbers=True)
        del self._retired[key]
        self.keys[series], self.hidden[series] = None, (key, until)

    def show(self, series: int) -> None:
        self._activate(self.hidden.pop(series)[0], series, int(self.table["last_pair"][series]))

    def in_use(self) -> int:
        return len(self.keys) - len(self._free)

    def saved(self) -> SavedSeries:
        return from_table(SavedSeries, self.table, keys=self.keys, hidden=list(self.hidden.items()))

    def restore(self, saved: SavedSeries) -> None:
        self.table, self.keys = as_table(saved, _SERIES), list(saved.keys)
        self.hidden = dict(saved.hidden)
        for series, key in enumerate(saved.keys):
            if key:
                self._activate(key, series, int(saved.last_pair[series]))
            elif series in self.hidden:
                self.table["model"][series], self.table["segment"][series] = self.hidden[series][0][0], True
            else:
                self._free.append(series)
