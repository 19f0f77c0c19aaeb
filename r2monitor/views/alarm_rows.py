"""Every alarm of a replay, as plain values."""

from typing import Any

from r2monitor.core.timebase import iso
from r2monitor.stats.drift import DriftEvent
from r2monitor.stats.episode import AnyEpisode, BiasEpisode
from r2monitor.store.input_schema import InputEpisode
from r2monitor.views.outcome import Outcome
from r2monitor.views.words import drift_in_words, episode_in_words

Row = dict[str, Any]


def alarm_rows(outcome: Outcome) -> list[Row]:
    def shown(time: int | None) -> str | int | None:
        return iso(time) if outcome.has_times and time is not None else time

    rows: list[Row] = []
    for model in outcome.snapshot.models:
        for key, episode, end, ended_by in outcome.periods[model.name]:
            delay = 0 if isinstance(episode, InputEpisode) else model.predictions.label_delay
            row = (
                key._asdict()
                | _of_kind(episode)
                | {
                    "start": episode.start,
                    "began": shown(episode.began),
                    "predictions_began": shown(episode.began - delay),
                    "end": shown(end),
                    "severity": episode.severity,
                    "paged": episode.severity == 2 and key.dimension is None and model.settings.page,
                    "ended_by": ended_by,
                    "summary": episode_in_words(episode),
                }
            )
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


def _of_kind(episode: AnyEpisode) -> Row:
    if isinstance(episode, InputEpisode):
        return {"kind": "input", "input": episode.input, "reason": episode.reason, "bias": None, "peak": None}
    if isinstance(episode, BiasEpisode):
        return {"kind": "bias", "bias": episode.bias, "peak": episode.peak or None}
    return {"kind": "r2", "bias": None, "peak": episode.peak or None}
