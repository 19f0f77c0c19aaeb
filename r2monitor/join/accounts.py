"""Each model's rules and counts in the join."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from r2monitor.config.schema import ModelSettings
from r2monitor.core.arrays import Ints, Table, blank_row
from r2monitor.core.batch import Names
from r2monitor.core.timebase import DAY, HOUR, MINUTE, NEVER, SECOND
from r2monitor.store.join_schema import SavedAccounts
from r2monitor.store.schema import as_table, from_table

DELAY_BOUNDS = np.array([SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR])
DELAY_BOUNDS = np.append(DELAY_BOUNDS, DAY * np.array([1, 3, 7, 30, 90, 180]))
NO_MODEL = 0  # the account of labels that name no model
DELETED = -1
REUSED, FOREIGN = 0, 1  # see `Counts.suspect`
_RECENT_RECORDS = 100

_ACCOUNT = blank_row(
    code=0,
    wait=0,
    settle=0,
    last_record=NEVER,
    waiting=[0, 0],
    expired=[0, 0],
    duplicates=[0, 0],
    unmatched_run=[0, 0],
    conflicts=0,
    predictions=0,
    matched=0,
    evicted=0,
    delay_counts=[0] * (len(DELAY_BOUNDS) + 1),
    delay_seconds=0.0,
    suspect=[0, 0],
    suspect_share=[0.0, 0.0],
    # Pairs kept for a baseline; those whose id and label had come at another time; and whether that is usual.
    compared=0,
    compared_again=0,
    ids_repeat=False,
)


class Counts(Struct):
    """One model's. The first four are by side."""

    waiting: list[int]
    expired: list[int]
    duplicates: list[int]
    unmatched_run: list[int]  # records that have found no partner, since the last that did
    conflicts: int
    predictions: int
    matched: int
    evicted: int  # of the expired, those that went early for want of room
    delay_counts: list[int]
    delay_seconds: float
    # Signs that ids are not unique. REUSED: another prediction for an id that has its label already.
    # FOREIGN: a label without a model that seems to be meant for another model.
    suspect: list[int]
    suspect_share: list[float]  # of recent records


class Accounts:
    """A table with a row for each model. Stored rows name theirs by a code, which is never used again."""

    def __init__(self, saved: SavedAccounts | None) -> None:
        self.table: Table = as_table(saved, _ACCOUNT) if saved else np.array([_ACCOUNT])
        self.names: list[str | None] = saved.names if saved else [None]
        self._next_code = saved.next_code if saved else 1
        self._numbers = {name: number for number, name in enumerate(self.names)}

    def configure(self, settings: Mapping[str | None, ModelSettings]) -> bool:
        """Returns whether the rules have changed for any stored row."""
        self._settings, changed = settings, False
        for rule in ("wait", "settle"):
            own = [getattr(settings.get(name, settings[None]).join, rule) for name in self.names]
            # A label without a model must be able to serve any of them.
            own[NO_MODEL] = max(getattr(one.join, rule) for one in settings.values())
            changed |= own != self.table[rule].tolist()
            self.table[rule] = own
        return changed

    def of_names(self, model: Names) -> Ints:
        """Opens accounts as needed."""
        used = model.used()
        if new := [name for code in used if (name := model.values[code]) not in self._numbers]:
            opened = np.full(len(new := list(dict.fromkeys(new))), _ACCOUNT)
            opened["code"] = self._next_code + np.arange(len(new))
            self._next_code += len(new)
            self._keep([*self.names, *new], np.concatenate([self.table, opened]))
            self.configure(self._settings)
        numbers = np.zeros(len(model.values), np.int64)
        numbers[used] = [self._numbers[model.values[code]] for code in used]
        return numbers.take(model.codes)

    def of_rows(self, rows: Table) -> Ints:
        codes = rows["model"].astype(np.int64)
        if self._next_code == len(self.names):  # none has been closed
            return codes
        numbers = self.table["code"].searchsorted(codes)
        return np.where(self.table["code"].take(numbers, mode="clip") == codes, numbers, DELETED)

    def count(self, name: str, account: Ints, side: Any = None, amount: int = 1) -> None:
        """Adds `amount` to a counter for each of these rows."""
        if len(account):
            column = self.table[name]
            place = account if side is None else account * column.shape[1] + side
            column += amount * np.bincount(place, minlength=column.size).reshape(column.shape)

    def count_delays(self, account: Ints, delays: Ints) -> None:
        delays = np.maximum(delays, 0)
        self.count("delay_counts", account, DELAY_BOUNDS.searchsorted(delays))
        self.table["delay_seconds"] += np.bincount(account, delays, len(self.table)) / SECOND

    def count_suspects(self, sign: int, examined: Ints, suspect: Ints) -> None:
        """Takes the account of each record that could have shown the sign, and of each that did."""
        if len(suspect) or self.table["suspect_share"].any():
            total, hits = (np.bincount(one, minlength=len(self.table)) for one in (examined, suspect))
            share, renewed = self.table["suspect_share"][:, sign], 1 - (1 - 1 / _RECENT_RECORDS) ** total
            share += renewed * (hits / np.maximum(total, 1) - share)
            self.table["suspect"][:, sign] += hits

    def close(self, name: str) -> bool:
        """Its stored rows are then dropped as they are met."""
        if (number := self._numbers.get(name)) is not None:
            self._keep(self.names[:number] + self.names[number + 1 :], np.delete(self.table, number))
        return number is not None

    def close_unused(self, is_known: Callable[[str], bool], until: int) -> None:
        """Those of forgotten models whose rows have all run out by `until`."""
        table = self.table
        ended = (table["last_record"] + table["settle"] + table["wait"] < until) & ~table["waiting"].any(1)
        for name in [self.names[number] for number in np.flatnonzero(ended)]:
            if name is not None and not is_known(name):
                self.close(name)

    def _keep(self, names: list[str | None], table: Table) -> None:
        self.names, self.table = names, table
        self._numbers = {name: number for number, name in enumerate(names)}

    def counts(self) -> dict[str | None, Counts]:
        columns = (self.table[name].tolist() for name in Counts.__struct_fields__)
        counts = dict(zip(self.names, map(Counts, *columns), strict=True))
        if self.table["last_record"][NO_MODEL] == NEVER:
            del counts[None]
        return counts

    def saved(self) -> SavedAccounts:
        return from_table(SavedAccounts, self.table, names=self.names, next_code=self._next_code)
