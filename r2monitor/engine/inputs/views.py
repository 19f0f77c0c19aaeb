"""Reads the inputs into a snapshot. Nothing here changes them."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from r2monitor.config.schema import PREDICTION
from r2monitor.config.values import Window
from r2monitor.core.arrays import Floats, Ints
from r2monitor.core.timebase import NEVER
from r2monitor.engine.inputs.inputs import HISTOGRAM_BUCKETS, NUMBERS, SUM, TEXTS, VALUES, Inputs
from r2monitor.engine.models import Models
from r2monitor.engine.slots import in_window
from r2monitor.engine.snapshot import ErrorBin, InputScores, Period, PredictionsView, SeriesKey
from r2monitor.stats.inputs import bins as b
from r2monitor.stats.inputs import scores as sc
from r2monitor.stats.inputs.judge import READY_BLOCKS, usual_blocks
from r2monitor.stats.ring import BUCKETS
from r2monitor.stats.tallies import Rows
from r2monitor.store.input_schema import SavedInput


def predictions_view(inputs: Inputs, model: int) -> PredictionsView:
    made, clock = inputs.made[model], inputs.clocks.table[model]
    watches = [inputs.watches.known[watch] for watch in inputs.watches.of_model[model].values()]
    total, pairs = made["delay"].tolist()
    return PredictionsView(
        total=int(made["predictions"]),
        last=int(made["arrived"]) if made["arrived"] > NEVER else None,
        downtime=int(made["downtime"]),
        span=(int(clock["oldest"]), int(clock["newest"])) if clock["newest"] > NEVER else None,
        label_delay=round(total / pairs) if pairs else 0,
        blocks_to_learn={one.input: max(READY_BLOCKS - usual_blocks(one), 0) for one in watches},
        absent=[one.input for one in watches if one.holds_numbers is None and usual_blocks(one)],
    )


def input_periods(inputs: Inputs, model: int, key: SeriesKey) -> Iterator[Period]:
    for watch in map(inputs.watches.known.__getitem__, inputs.watches.of_model[model].values()):
        yield from (Period(key, episode, end, "recovery") for episode, end in watch.past)
        if watch.suspicion and watch.suspicion.firing:
            yield Period(key, copy(watch.suspicion.episode), None)


def input_scores(inputs: Inputs, models: Models, now: int | None, pair_clocks: Ints) -> Iterator[InputScores]:
    """For each time window. `pair_clocks` are by model."""
    known, model, size = inputs.watches.known, inputs.watches.models(), len(inputs.watches.table)
    if not known:
        return
    clock, pair_clock = inputs.clocks.at(now)[model], pair_clocks[model]
    usual = inputs.recent_generations(inputs.usual.rows)
    counts, errors = inputs.binned(inputs.counts.rows), inputs.binned(inputs.errors.rows)
    keys = sorted(
        (models.known[one.model].name, one.input != PREDICTION, watch) for watch, one in known.items()
    )
    for window, users in models.time_windows.items():
        watches = [watch for _, _, watch in keys if users[models.profile[known[watch].model]]]
        totals = in_window(inputs.totals.rows, clock, window, BUCKETS)
        sums = np.array([np.bincount(totals.owner, field, size) for field in totals.sums], float)
        merged = in_window(errors, pair_clock, window, HISTOGRAM_BUCKETS).merged()
        groups = sc.in_groups(merged, merged.sums[sc.PAIRS])
        explained, accounted = sc.parts_in_errors(groups, size)
        scores = _mean_and_missing(sums, known) | {
            "drift": sc.drift(usual, in_window(counts, clock, window, HISTOGRAM_BUCKETS), size),
            "explained_error": explained,
            "error_share": accounted,
        }
        yield _scores(window, models, known, watches, scores, groups)


@np.errstate(all="ignore")
def _mean_and_missing(sums: Floats, known: dict[int, SavedInput]) -> dict[str, Floats]:
    """Where an input holds numbers, text counts as missing."""
    holds_numbers = sums[NUMBERS] >= sums[TEXTS]
    for number, watch in known.items():
        holds_numbers[number] = holds_numbers[number] if watch.holds_numbers is None else watch.holds_numbers
    present = sums[NUMBERS] + sums[TEXTS] * ~holds_numbers
    mean = np.where(holds_numbers, sums[SUM] / sums[NUMBERS], np.nan)
    return {"mean": mean, "missing_ratio": (sums[VALUES] - present) / sums[VALUES]}


def _scores(
    window: Window,
    models: Models,
    known: dict[int, SavedInput],
    watches: list[int],
    scores: dict[str, Floats],
    groups: Rows,
) -> InputScores:
    names = [dict(known[watch].names) for watch in watches]

    def error_bins(row: int) -> list[ErrorBin]:
        own = slice(*groups.owner.searchsorted([watches[row], watches[row] + 1]))
        return [
            ErrorBin(
                value / weight if group >= b.FIRST_NUMBER else names[row].get(group),
                group == b.MISSING,
                int(pairs),
                residual / weight,
                (squares / weight) ** 0.5,
            )
            for group, (pairs, weight, residual, squares, value) in zip(
                groups.bin[own].tolist(), groups.sums[:, own].T.tolist(), strict=True
            )
        ]

    keys = [(models.known[known[watch].model].name, known[watch].input) for watch in watches]
    return InputScores(window.name, keys, {name: one[watches] for name, one in scores.items()}, error_bins)
