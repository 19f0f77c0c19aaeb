"""Finds the one segment, if any, that accounts for a drop of its whole model."""

import math

import numpy as np

from r2monitor.engine.snapshot import SeriesKey, Timeline
from r2monitor.stats.drops import Drop, inner
from r2monitor.stats.history import Values, overlapping, pooled

_MOST_OF_IT = 2 / 3  # of the squared error that the drop added
_SEVERAL = 2.5
_NOTICEABLE = 0.2  # of the model's usual squared error


def blamed_segment(
    drop: Drop, drops: list[Drop], model: Timeline, suspects: dict[SeriesKey, Timeline]
) -> tuple[SeriesKey, Drop] | None:
    """With the drop as that segment saw it. All timelines are of one window."""
    starts, ends = model.edges[:-1], model.edges[1:]
    touched = np.flatnonzero(overlapping(starts, ends, drop.start, drop.end))
    during = inner(touched, drop.end is None)
    before = ends <= drop.start
    for other in drops:
        before &= ~overlapping(starts, ends, other.start, other.end)
    was, became = pooled(model.moments[:, before]), pooled(model.moments[:, during])
    found = []
    for key, timeline in suspects.items():
        own_was, own = pooled(timeline.moments[:, before]), pooled(timeline.moments[:, during])
        if share := _share_of_fault(was, became, own_was, own):
            past = own_was if own_was["r2"] <= 1 else drop.before  # a new segment has none of its own
            seen = drop._replace(before=past, during=own, blurred=drop.blurred or len(during) == len(touched))
            # Of a country and its city that both hold the fault, the city says more.
            found.append((share - own["weight"] / became["weight"], key, seen))
    return max(found, key=lambda one: one[0])[1:] if found else None


def _share_of_fault(was: Values, became: Values, own_was: Values, own: Values) -> float:
    """0 unless the segment holds most of the added error, and the others' errors grew far less than its."""
    others, others_were = (
        whole["weight"] - part["weight"] for whole, part in ((became, own), (was, own_was))
    )
    if not (own["rss"] > 0 and others > 0 and others_were > 0):
        return 0
    rest = max(became["rss"] - own["rss"], 0) / others
    rest_was = max(was["rss"] - (own_was["rss"] if own_was["weight"] else 0), 0) / others_were
    square = own["rss"] / own["weight"]
    usual = own_was["rss"] / own_was["weight"] if own_was["weight"] else rest_was
    added, added_elsewhere = (square - usual) * own["weight"], max(rest - rest_was, 0) * others
    # A fault of the whole model also adds most of its error in the largest segment. So this one's errors
    # must have grown several times as much as the others', and by the square of their factor.
    own_factor, others_factor = _times(square, usual), _times(rest, rest_was)
    stands_out = own_factor >= others_factor * max(_SEVERAL, others_factor)
    if not (stands_out and added > _NOTICEABLE * was["rss"] / was["weight"] * became["weight"]):
        return 0
    share = added / (added + added_elsewhere)
    return share if share >= _MOST_OF_IT else 0


def _times(square: float, before: float) -> float:
    return square / before if before else math.inf if square else 1
