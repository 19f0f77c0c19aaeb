"""Runs simulated streams through the product's engine, and collects what its alarms did."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from r2monitor.config.load import parse_config
from r2monitor.core.batch import Batch, Names, Summaries, field_columns
from r2monitor.core.timebase import SECOND
from r2monitor.engine.engine import Engine
from r2monitor.stats import moments as m
from r2monitor.stats.drift import DriftEvent
from r2monitor.stats.episode import BiasEpisode
from r2monitor.store.checkpoint import Checkpoint

SECONDS_PER_PAIR = 0.6  # so that a block of one minute holds 100
_NOW = 2**52


@dataclass
class Alarm:
    """In seconds from the stream's start."""

    start: float
    pages: list[float] = field(default_factory=list)
    end: float | None = None


class Bench:
    """Each stream is a model of its own."""

    def __init__(self, config="defaults: {windows: []}"):
        settings = parse_config(config)
        self._folder = tempfile.TemporaryDirectory()
        self._engine = Engine(settings, _NOW, Checkpoint(Path(self._folder.name)))
        self.alarms, self.r2_alarms, self.drifts = defaultdict(list), defaultdict(list), defaultdict(list)

    def pairs(self, stream, seconds, label, prediction, weight=None, segment=None, rival=None):
        fields = {} if segment is None else {"segment": pa.array(segment, pa.string())}
        model = _names(np.broadcast_to(stream, len(label)))
        self._engine.add(
            Batch(
                time=_time(seconds),
                prediction=prediction,
                label=label,
                model=model,
                origin=model.codes,
                weight=weight,
                rival=rival,
                **field_columns(fields),
            ),
            _NOW,
        )
        return self

    def residuals(self, streams, seconds=None, weights=None, scale=1.0):
        """A row of residuals per stream."""
        count, length = np.shape(streams)
        seconds = np.arange(length) * SECONDS_PER_PAIR if seconds is None else seconds
        prediction = np.tile(np.random.default_rng(0).normal(10, 3, length), count) * scale
        weight = None if weights is None else np.ravel(weights)
        stream = np.repeat(np.arange(count), length)
        return self.pairs(stream, np.tile(seconds, count), prediction + np.ravel(streams), prediction, weight)

    def minutes(self, rng, stream, minute, bias, pairs, segment=None):
        """Draws the moments that so many normal residuals would have, which is quicker than drawing those."""
        size = len(bias)
        moments = np.zeros((m.ROWS, size))
        moments[[m.PAIRS, m.WEIGHT, m.WEIGHT_SQUARES]] = pairs
        moments[[m.RESIDUAL_MEAN, m.LABEL_MEAN]] = bias + rng.standard_normal(size) / np.sqrt(pairs)
        moments[[m.RESIDUAL_SQUARES, m.LABEL_SQUARES]] = rng.chisquare(pairs - 1, size)
        model, dimension = (
            _names(stream),
            Names(np.zeros(size, int), [None if segment is None else "segment"]),
        )
        segments = dimension if segment is None else _names(segment)
        self._engine.add(Summaries(_time(minute * 60), model, stream, dimension, segments, moments), _NOW)
        return self

    def finish(self):
        self._engine.finish(_NOW)
        for key, change in self._engine.take_events():
            stream = int(key.model) if key.segment is None else (int(key.model), key.segment)
            if isinstance(change, DriftEvent):
                self.drifts[stream].append(change)
                continue
            alarms = (self.alarms if isinstance(change.episode, BiasEpisode) else self.r2_alarms)[stream]
            if change.what == "fired":
                alarms.append(Alarm(change.time / SECOND))
            elif change.what == "paged":
                alarms[-1].pages.append(change.time / SECOND)
            else:
                alarms[-1].end = change.time / SECOND
        return self

    def snapshot(self):
        self._engine.flush()
        return self._engine.snapshot(_NOW)

    @property
    def all_alarms(self):
        return [alarm for alarms in self.alarms.values() for alarm in alarms]


def _names(numbers):
    return Names(np.asarray(numbers), [str(number) for number in range(np.max(numbers) + 1)])


def _time(seconds):
    return np.rint(np.asarray(seconds) * SECOND).astype(np.int64)


def alarms_on(streams, **options):
    """Each stream's alarms, a few streams at a time."""
    weights, found = options.pop("weights", None), []
    for start in range(0, len(streams), 20):
        some = slice(start, start + 20)
        bench = Bench().residuals(streams[some], weights=weights and weights[some], **options).finish()
        found += [bench.alarms[number] for number in range(len(streams[some]))]
    return found


def pair_at(seconds):
    return round(seconds / SECONDS_PER_PAIR)
