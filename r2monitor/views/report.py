"""A replay's outcome as plain values: what `--json` prints, and what the tables are made from."""

from typing import Any

import numpy as np
import pyarrow as pa

from r2monitor.core.arrays import Floats, Ints
from r2monitor.core.timebase import FOREVER, iso
from r2monitor.engine.findings import Kind
from r2monitor.engine.snapshot import ModelView, SeriesKey, Snapshot, WindowScores
from r2monitor.join.rows import SIDES
from r2monitor.stats.drift import DriftEvent
from r2monitor.stats.episode import BiasEpisode
from r2monitor.stats.scores import LOSS_CAUSES
from r2monitor.views.outcome import WHOLE, Outcome
from r2monitor.views.words import drift_in_words, episode_in_words, rounded_up

Row = dict[str, Any]


def report(outcome: Outcome, worst_segments: int | None = None) -> Row:
    """With `worst_segments`, each model has scores for only so many, and only over the whole history."""
    snapshot = outcome.snapshot
    return {
        "pairs": outcome.pairs,
        "rejected": outcome.rejected,
        "unmatched": {
            name: sum(
                counts.waiting[side] + counts.expired[side] for counts in outcome.snapshot.join.values()
            )
            for side, name in enumerate(SIDES)
        },
        "duplicates": {
            name: sum(counts.duplicates[side] for counts in outcome.snapshot.join.values())
            for side, name in enumerate(SIDES)
        },
        "notes": outcome.notes,
        "models": _model_rows(outcome),
        "scores": _score_rows(snapshot, worst_segments),
        "alarms": _alarm_rows(outcome),
    }


def _score_rows(snapshot: Snapshot, worst_segments: int | None) -> list[Row]:
    rows: list[tuple[int, Row]] = []
    for window in snapshot.windows:
        own = slice(None) if worst_segments is None else _worst(snapshot, window, worst_segments)
        columns = {
            name: pa.array(values[own], from_pandas=True).to_pylist()
            for name, values in window.scores.items()
        }
        losses = zip(*(columns.pop(f"r2_loss_{cause}") for cause in LOSS_CAUSES), strict=True)
        columns["r2_loss"] = [
            None if None in loss else dict(zip(LOSS_CAUSES, loss, strict=True)) for loss in losses
        ]
        columns["rank"] = [rank or None for rank in snapshot.ranking.rank[window.rows[own]].tolist()]
        names = (*SeriesKey._fields, "window", "pairs", "window_pairs", *columns)
        for row, pairs, *scores in zip(
            window.rows[own].tolist(), window.pairs[own].tolist(), *columns.values(), strict=True
        ):
            values = (*snapshot.keys[row], window.name, pairs, pairs, *scores)
            rows.append((row, dict(zip(names, values, strict=True))))
    return [row for _, row in sorted(rows, key=lambda item: (item[0], item[1]["window"] != "all"))]


def _worst(snapshot: Snapshot, window: WindowScores, segments: int) -> Ints:
    return np.flatnonzero(snapshot.ranking.rank[window.rows] <= (segments if window.name == WHOLE else 0))


def _alarm_rows(outcome: Outcome) -> list[Row]:
    def shown(time: int | None) -> str | int | None:
        return iso(time) if outcome.has_times and time is not None else time

    rows: list[Row] = []
    for model in outcome.snapshot.models:
        for key, episode, end, ended_by in outcome.periods[model.name]:
            is_bias = isinstance(episode, BiasEpisode)
            row = key._asdict() | {
                "kind": "bias" if is_bias else "r2",
                "start": episode.start,
                "began": shown(episode.began),
                "end": shown(end),
                "bias": episode.bias if isinstance(episode, BiasEpisode) else None,
                "peak": episode.peak or None,
                "severity": episode.severity,
                "paged": episode.severity == 2 and key.dimension is None and model.settings.page,
                "ended_by": ended_by,
                "summary": episode_in_words(episode),
            }
            # An episode that follows a change of sign carries the pages of the one before.
            again = [time for time in episode.pages if time >= episode.start][1:] if row["paged"] else []
            rows += [
                row,
                *(row | {"start": time, "summary": f"paged again: {row['summary']}"} for time in again),
            ]
    rows += [
        key._asdict()
        | {
            "kind": "drift",
            "start": change.time,
            "began": shown(change.began),
            "end": shown(change.time),
            "bias": None,
            "severity": 1,
            "paged": False,
            "direction": "grew" if change.grew else "shrank",
            "rmse_before": change.rmse_before,
            "rmse_after": change.rmse_after,
            "summary": drift_in_words(change),
        }
        for key, change in outcome.events
        if isinstance(change, DriftEvent)
    ]
    rows.sort(
        key=lambda row: (
            row["start"],
            row["model"],
            row["dimension"] or "",
            row["segment"] or "",
            row["kind"],
        )
    )
    return [row | {"start": shown(row["start"])} for row in rows]


def _model_rows(outcome: Outcome) -> list[Row]:
    snapshot = outcome.snapshot
    own = zip(snapshot.models, snapshot.rows, [*snapshot.rows[1:], len(snapshot.keys)], strict=True)
    return [
        _model_row(outcome, model, snapshot.alarms.quiet_tolerance[row:end])
        for model, row, end in own
        if model.pairs
    ]


def _model_row(outcome: Outcome, model: ModelView, quiet: Floats) -> Row:
    assert model.clock is not None and model.oldest is not None
    biased = [
        one
        for one in outcome.periods[model.name]
        if not one.key.dimension and isinstance(one.episode, BiasEpisode)
    ]
    firing = sum(min(one.end or FOREVER, model.clock) - min(one.episode.start, model.clock) for one in biased)
    return {
        "model": model.name,
        "pairs": model.pairs,
        "start": iso(model.oldest) if outcome.has_times else None,
        "end": iso(model.clock) if outcome.has_times else None,
        "segments": len(quiet) - 1,
        "segments_not_ready": model.alarms.segments_not_ready,
        "alarm_ready": model.alarms.bias_ready,
        "r2_alarm_ready": model.alarms.errors_ready,
        "share_in_alarm": firing / max(model.clock - model.oldest, 1),
        "quiet_tolerance": rounded_up(float(quiet[0])),
        "quiet_tolerance_with_segments": rounded_up(float(quiet.max())),
        "findings": [one._asdict() | {"level": one.level.name.lower()} for one in outcome.statements(model)],
    }


def tuning_advice(model: Row) -> str:
    """Takes a row of `models`."""
    advice, own, with_segments = [], model["quiet_tolerance"], model["quiet_tolerance_with_segments"]
    if model["share_in_alarm"]:
        advice.append(f"The model's bias alarm was on for {model['share_in_alarm']:.1%} of the time.")
        advice += [f"A bias.tolerance of {own:g} would have kept it quiet."] * (own > 0)
    if with_segments > own and any(one["title"] == Kind.segment_bias.title for one in model["findings"]):
        advice.append(f"A tolerance of {with_segments:g} would have kept its segments quiet.")
    return " ".join(advice)
