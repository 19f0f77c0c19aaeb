"""Keeps, for each model with a baseline, what both have lost on the labels that they share."""

import numpy as np

from r2monitor.core.arrays import Ints
from r2monitor.core.batch import Batch
from r2monitor.engine.models import Models
from r2monitor.engine.slots import Slots, aged, in_window
from r2monitor.engine.snapshot import Skill
from r2monitor.stats import moments as m
from r2monitor.stats.ring import BUCKETS, bucket_of
from r2monitor.stats.skill import PAIRS, losses, skill
from r2monitor.stats.tallies import Rows, Tallies
from r2monitor.store.schema import SavedComparisons


class Comparisons:
    def __init__(self, models: Models, saved: SavedComparisons | None) -> None:
        self._models, self._tallies = models, Tallies(4, saved.tallies if saved else None)
        self._baselines: dict[int, str] = (
            dict(saved.baselines) if saved else {}
        )  # that the tallies are against

    def configure(self) -> None:
        self._forget(
            [model for model, name in self._baselines.items() if self._models.baseline(model) != name]
        )

    def forget_model(self, number: int) -> None:
        """Its own comparisons, and those with it."""
        name = self._models.known[number].name
        self._forget([number, *(model for model, baseline in self._baselines.items() if baseline == name)])

    def _forget(self, models: list[int]) -> None:
        if gone := [model for model in models if self._baselines.pop(model, None)]:
            self._tallies.forget(gone)

    def add(self, pairs: Batch, model: Ints, end: Ints) -> None:
        """Each pair has a `rival`. `end` is by model: the earliest that its windows can end."""
        models, weight = self._models, m.weights(pairs)
        weight = np.ones(len(pairs)) if weight is None else weight
        both = losses(
            pairs.label, pairs.prediction, pairs.columns["rival"], models.quantile[models.profile[model]]
        )
        sizes = [window.size for window in models.time_windows]  # the interval needs a replay's buckets too
        slots = Slots(model, pairs.time, end, sizes, BUCKETS)
        fields = [(weight > 0).astype(float), weight, *(weight * loss for loss in both)]
        rows = Rows(slots.model, 0 * slots.model, slots.time, np.array(list(map(slots.groups.sum, fields))))
        self._tallies.add(rows.where(rows.sums[0] > 0))
        self._tallies.tidy(lambda rows: aged(rows, rows.owner, models, end, sizes, BUCKETS))
        self._baselines |= {one: models.baseline(one) or "" for one in set(slots.model.tolist())}

    def skills(self, clocks: Ints) -> dict[int, list[Skill]]:
        """By model, for each of its time windows, shortest first. `clocks` are by model."""
        models = self._models
        found: dict[int, list[Skill]] = {number: [] for number in models.known if models.baseline(number)}
        windows = sorted(models.time_windows, key=lambda one: (one == models.whole, one.size), reverse=True)
        scatter = np.zeros(len(clocks))  # of the longest window: its standard error × √pairs
        for window in windows if found else ():
            rows = in_window(self._tallies.rows, clocks, window, BUCKETS)
            rows = rows.where(models.time_windows[window][models.profile[rows.owner]])
            pairs = np.maximum(np.bincount(rows.owner, rows.sums[PAIRS], len(clocks)), 1)
            # A short window cannot see how much the days differ, so a longer one says how sure it can be.
            buckets = rows.merged(bucket_of(rows.time, window.size))
            scores, error = skill(buckets, len(clocks), scatter / np.sqrt(pairs))
            scatter = np.where(scatter > 0, scatter, np.nan_to_num(error, posinf=0) * np.sqrt(pairs))
            for number, own in found.items():
                if models.time_windows[window][models.profile[number]]:
                    *values, shared = (float(one[number]) for one in scores.values())
                    own.insert(0, Skill(window.name, models.baseline(number) or "", int(shared), *values))
        return found

    def saved(self) -> SavedComparisons:
        return SavedComparisons(self._tallies.saved(), list(self._baselines.items()))
