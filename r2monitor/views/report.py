"""A replay's outcome as plain values: what `--json` prints, and what the tables are made from."""

import numpy as np
import pyarrow as pa

from r2monitor.config.values import WHOLE
from r2monitor.core.arrays import Floats, Ints
from r2monitor.core.timebase import FOREVER, iso
from r2monitor.engine.findings import Kind
from r2monitor.engine.snapshot import ModelView, SeriesKey, Snapshot, WindowScores
from r2monitor.join.rows import SIDES
from r2monitor.stats.episode import BiasEpisode
from r2monitor.stats.scores import LOSS_CAUSES
from r2monitor.views.alarm_rows import Row, alarm_rows
from r2monitor.views.inputs import at_fault
from r2monitor.views.outcome import Outcome
from r2monitor.views.verdicts import NO_SKILL, skill_scores, verdict, within_segments
from r2monitor.views.words import rounded_up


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
        "dimensions": [plain(one._asdict()) for one in snapshot.within],
        "inputs": _input_rows(snapshot),
        "alarms": alarm_rows(outcome),
    }


def _score_rows(snapshot: Snapshot, worst_segments: int | None) -> list[Row]:
    rows: list[tuple[int, Row]] = []
    skills = {
        (row, skill.window): plain({"baseline": skill.baseline} | skill_scores(skill))
        for row, model in zip(snapshot.rows, snapshot.models, strict=True)
        for skill in model.skills
    }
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
            rows.append(
                (row, dict(zip(names, values, strict=True)) | skills.get((row, window.name), NO_SKILL))
            )
    return [row for _, row in sorted(rows, key=lambda item: (item[0], item[1]["window"] != "all"))]


def plain(row: Row) -> Row:
    return {name: None if value != value else value for name, value in row.items()}


def _input_rows(snapshot: Snapshot) -> list[Row]:
    rows = [
        plain(
            {"model": model, "input": name, "window": window.window}
            | dict(zip(window.scores, values, strict=True))
        )
        for window in snapshot.inputs
        for (model, name), *values in zip(
            window.keys, *(one.tolist() for one in window.scores.values()), strict=True
        )
    ]
    return sorted(rows, key=lambda row: (row["model"], row["window"] != WHOLE))


def _worst(snapshot: Snapshot, window: WindowScores, segments: int) -> Ints:
    return np.flatnonzero(snapshot.ranking.rank[window.rows] <= (segments if window.name == WHOLE else 0))


def _model_rows(outcome: Outcome) -> list[Row]:
    snapshot, shown = outcome.snapshot, {model.name for model in outcome.models}
    own = zip(snapshot.models, snapshot.rows, [*snapshot.rows[1:], len(snapshot.keys)], strict=True)
    return [
        _model_row(outcome, model, snapshot.alarms.quiet_tolerance[row:end])
        for model, row, end in own
        if model.name in shown
    ]


def _model_row(outcome: Outcome, model: ModelView, quiet: Floats) -> Row:
    (first, last), snapshot = model.span, outcome.snapshot
    biased = [
        one
        for one in outcome.periods[model.name]
        if not one.key.dimension and isinstance(one.episode, BiasEpisode)
    ]
    firing = sum(min(one.end or FOREVER, last) - min(one.episode.start, last) for one in biased)
    return {
        "model": model.name,
        "pairs": model.pairs,
        "predictions": model.predictions.total,
        "start": iso(first) if outcome.has_times else None,
        "end": iso(last) if outcome.has_times else None,
        "segments": len(quiet) - 1,
        "segments_not_ready": model.alarms.segments_not_ready,
        "alarm_ready": model.alarms.bias_ready,
        "r2_alarm_ready": model.alarms.errors_ready,
        "share_in_alarm": firing / max(last - first, 1),
        "quiet_tolerance": rounded_up(float(quiet[0])),
        "quiet_tolerance_with_segments": rounded_up(float(quiet.max())),
        "verdict": verdict(model),
        "within_segments": within_segments(snapshot, model.name, WHOLE, outcome.whole_r2[model.name][0]),
        "input_at_fault": at_fault(snapshot, model, WHOLE),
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
