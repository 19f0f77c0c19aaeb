"""A model's segments as the rows of a table."""

from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Floats, Ints
from r2monitor.engine.snapshot import SeriesKey
from r2monitor.views.page.models import SeriesScores, ShownModel
from r2monitor.views.page.search import matcher

SEGMENTS_PER_PAGE = 15


class Segment(NamedTuple):
    key: SeriesKey
    rank: int
    scored: SeriesScores
    in_alarm: bool
    growth: float  # NaN unless it is in trouble and its errors grew
    share_of_error: float


class SegmentTable:
    """`whole` is the model in the window whose scores are shown.

    `sort` names a column, after a minus for the largest first. Ties, and the default, go by rank.
    """

    def __init__(self, model: ShownModel, whole: SeriesScores, find: str = "", sort: str = "") -> None:
        self._model, self._whole = model, whole
        self.window, self.total = whole.window.name, len(model.ranked)
        ranking, rows = model.snapshot.ranking, model.segment_rows
        grew = ranking.in_trouble[rows] & (ranking.growth[rows] > 1)
        self._growth = np.where(grew, ranking.growth[rows], np.nan)
        places = model.ranked
        if find.strip():
            matches = matcher(find)
            places = places[
                [matches(f"{key[1]}={key[2]}") for key in map(model.segment_keys.__getitem__, places)]
            ]
        if (column := self._column(sort.removeprefix("-"))) is not None:
            places = places[np.argsort(column[places] * (-1 if sort[0] == "-" else 1), kind="stable")]
        self.places: Ints = places

    def _column(self, name: str) -> Floats | None:
        match name:
            case "name":
                return np.arange(self.total, dtype=float)  # a snapshot's keys are sorted
            case "growth":
                return self._growth
        return (
            self._model.segment_values(self._whole, name) if name in {"pairs", *self._whole.values} else None
        )

    @np.errstate(all="ignore")
    def rows(self, start: int, count: int) -> list[Segment]:
        model, whole, snapshot = self._model, self._whole, self._model.snapshot
        shares = model.segment_values(whole, "rss") / whole.values["rss"]
        return [
            Segment(
                model.segment_keys[place],
                int(snapshot.ranking.rank[model.segment_rows][place]),
                SeriesScores(whole.window, whole.index + 1 + place),
                bool(snapshot.alarms.severity[model.segment_rows][place]),
                float(self._growth[place]),
                float(shares[place]),
            )
            for place in self.places[start : start + count].tolist()
        ]
