"""How far a query has been read.

A row can commit after rows with a greater cursor, or with the same one, so the greatest cursor is no safe
place to go on from. But a row that commits within `lookback` has a cursor no less than the greatest that
could be seen `lookback` ago. That one is the floor. Rows from the floor on are read again from time to
time, in a sweep, and those that were read before are known by their hashes.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Self
from uuid import UUID

import msgspec
import numpy as np

from r2monitor.sources.fetching import DownError
from r2monitor.sources.sql.seen import NO_HASHES, Hashes, merged

_TYPES: dict[str, Any] = {
    kind.__name__: kind for kind in (int, float, Decimal, datetime, date, str, bytes, UUID, type(None))
}
_CLOCK_SKEW, _EARLIEST_ZONE = timedelta(minutes=5), timedelta(hours=14)


@dataclass(frozen=True)
class Progress:
    query: str
    cursor: str
    top: Any = None  # the greatest cursor so far
    floor: Any = None
    inclusive: bool = True  # whether sweeps return the rows right at the floor
    tops: tuple[tuple[float, Any], ...] = ()  # those above the floor, each with when it was first seen
    seen: tuple[Hashes, ...] = (NO_HASHES,)  # of the rows that were read; the first part is sorted
    floor_rose: bool = False  # if so, `seen` has rows that no sweep will return again

    def with_rows(self, hashes: Hashes) -> Self:
        return replace(self, seen=(*self.seen, hashes))

    def after_poll(self, top: Any, now: float) -> Self:
        done = replace(self, seen=(merged(self.seen),))
        if top is None or (self.top is not None and top <= self.top):
            return done
        if type(top) not in _TYPES.values():
            raise DownError(f"cursor: expected a number, a time or text, not {type(top).__name__}")
        return replace(done, top=top, tops=(*self.tops, (now, top)))

    def after_sweep(self, returned: list[Hashes], settled: float) -> Self:
        """No row can still come below a top that was seen before the time `settled`."""
        done = self
        if self.floor_rose and returned:  # a table that is being loaded again is empty for a moment
            done = replace(self, seen=(np.sort(np.concatenate(returned)),), floor_rose=False)
        if old := [top for time, top in self.tops if time <= settled]:
            done = replace(done, floor=old[-1], inclusive=True, tops=self.tops[len(old) :], floor_rose=True)
        return done

    def for_query(self, query: str) -> Self:
        """Another query's rows have other hashes, so it can only go on from above the top."""
        return replace(self, query=query, floor=self.top, inclusive=False, tops=())

    def saved(self) -> dict[str, Any]:
        return vars(self) | {
            "top": _tagged(self.top),
            "floor": _tagged(self.floor),
            "tops": [(time, _tagged(top)) for time, top in self.tops],
            "seen": np.concatenate(self.seen).astype("<u8", copy=False).tobytes(),
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        return replace(
            cls(**saved),
            top=_untagged(*saved["top"]),
            floor=_untagged(*saved["floor"]),
            tops=tuple((time, _untagged(*top)) for time, top in saved["tops"]),
            seen=(np.sort(np.frombuffer(saved["seen"], "<u8")),),
        )


def may_be_top(cursor: Any) -> bool:
    """A row that is dated in the future is read, but must not hide all those that come until then."""
    if isinstance(cursor, date) or (isinstance(cursor, str) and re.match(r"\d{4}-\d\d-\d\d", cursor)):
        with suppress(ValueError):
            moment, now = datetime.fromisoformat(str(cursor)), datetime.now(UTC)
            return moment <= (
                now + _CLOCK_SKEW if moment.tzinfo else now.replace(tzinfo=None) + _EARLIEST_ZONE
            )
    return cursor is not None and cursor == cursor


def _tagged(cursor: Any) -> tuple[str, str]:
    """A database compares a parameter by its type, so that is saved too."""
    return type(cursor).__name__, msgspec.json.encode(cursor).decode()


def _untagged(kind: str, text: str) -> Any:
    return msgspec.json.decode(text, type=_TYPES[kind])
