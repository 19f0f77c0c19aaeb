"""Ranks each model's segments, worst first. Every view and /metrics go by this one order."""

from typing import NamedTuple

import numpy as np

from r2monitor.core.arrays import Bools, Floats, Ints
from r2monitor.stats.history import ENOUGH_PAIRS

_NOTABLE_GROWTH = 1.2


class Ranking(NamedTuple):
    """A row for each series of a snapshot."""

    growth: Floats  # how many times its earlier MAE it surely has, in the window where that is most
    in_trouble: Bools  # a segment whose errors grew notably, or whose alarm is firing
    rank: Ints  # 1 for a model's worst segment, and 0 for the model itself


def ranked(is_model: Bools, growth: Floats, in_alarm: Bools, pairs: Ints, r2: Floats) -> Ranking:
    """Those that are surely worse than their own past, then those in alarm, then the rest by R².

    Each model's row must be followed by those of its segments.
    """
    model, notable = np.cumsum(is_model), np.where(growth >= _NOTABLE_GROWTH, growth, 0)
    order = np.lexsort((r2, pairs < ENOUGH_PAIRS, ~in_alarm, -notable, ~is_model, model))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.flatnonzero(is_model)[model - 1]
    return Ranking(growth, ((notable > 0) | in_alarm) & ~is_model, rank)
