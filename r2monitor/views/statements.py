"""Puts findings into words, the same for the page, the report, the terminal and the log."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from r2monitor.core.timebase import DAY, MINUTE, SECOND
from r2monitor.engine.findings import Finding, Kind, Level
from r2monitor.engine.snapshot import ModelView, SeriesKey
from r2monitor.stats.episode import BiasEpisode, ErrorEpisode
from r2monitor.stats.inputs.blocks import BLOCK
from r2monitor.store.input_schema import InputEpisode
from r2monitor.views.daemon import DaemonView
from r2monitor.views.formats import Calendar, counted, duration, number, percent
from r2monitor.views.rejects import rejected_at
from r2monitor.views.verdicts import verdict
from r2monitor.views.words import bias_and_peak, bias_in_words, coverage_in_words, episode_in_words

_RECENT_REJECT = 15 * MINUTE
_DAYS_NEEDED, _BLOCKS_NEEDED = 16, 23  # about; it depends on how much the days differ


Rank = Callable[[SeriesKey], int]  # a segment's, which decides the one that is named


class Statement(NamedTuple):
    level: Level
    title: str
    text: str = ""


def statements(
    model: ModelView, findings: list[Finding], calendar: Calendar, rank_of: Rank = lambda key: 0
) -> list[Statement]:
    """That a fault got worse is told with the fault."""
    return [_statement(model, one, calendar, rank_of) for one in findings if one.kind != Kind.worse]


def _statement(model: ModelView, finding: Finding, calendar: Calendar, rank_of: Rank) -> Statement:
    title, size, segments = finding.kind.title, finding.size, counted(model.alarms.segments, "segment")
    match finding.kind:
        case Kind.no_labels:
            expected = duration(model.silence)
            text = f"No pair for {duration(size * SECOND)}, though one is expected within {expected}."
        case Kind.late_pairs:
            pairs = counted(model.pairs, "pair")
            text = f"{size:,} of {pairs} were older than every window and the alarms' history."
        case Kind.worse_than_mean:
            text = "Its R² is surely below 0: always predicting the mean label would do better."
        case Kind.nothing_matches:
            text = (
                f"The last {counted(size, 'label')} found no prediction with the same id. Do both sides "
                "spell ids and models alike, in the same letter case? Or are the labels for predictions "
                "that were never sent?"
            )
        case Kind.reused_ids:
            text = (
                f"{percent(size)} of its predictions are ignored, because their ids were used before for "
                "other values. If ids start again each day, add the date to fields.id or shorten join.wait."
            )
        case Kind.shared_ids:
            text = (
                "Its labels name no model, and many seem meant for another model that uses the same ids, so "
                "its scores cannot be trusted. Name the model in each label, or with `model` in their source."
            )
        case Kind.no_predictions:
            expected = duration(model.settings.expect_predictions_every or 0)
            text = f"No prediction for {duration(size * SECOND)}, though one is expected within {expected}."
        case Kind.worse_than_baseline:
            text = verdict(model) or ""
        case Kind.inputs_untested:
            text = _untested_inputs(model)
        case Kind.broken_input | Kind.odd_input:
            moved = ", and the predictions moved with it" * (finding.kind == Kind.broken_input)
            text = f"{episode_in_words(finding.periods[0].episode)}{moved}. {_when(finding, calendar)}."
        case Kind.waiting:
            text = "No pair has come yet."
        case Kind.cannot_tell:
            text = _what_it_takes(model, calendar)
        case Kind.segments_untested:
            text = f"For {size:,} of {segments}, there are too few recent pairs for an alarm."
        case Kind.segment_bias:
            key, episode, *_ = min(finding.periods, key=lambda one: rank_of(one.key))
            text = f"For {key.dimension}={key.segment} it {episode_in_words(episode)}. "
            text += f"{'In' if calendar.is_live else 'Had an'} alarm: {size:,} of {segments}."
        case _:
            episode = finding.periods[0].episode
            if isinstance(episode, ErrorEpisode) and episode.reason.startswith("max"):
                title = f"Past {episode.reason}"
            text = f"{_what(finding, calendar)}. {_when(finding, calendar, model.predictions.label_delay)}."
    return Statement(finding.level, title, text)


def _what(finding: Finding, calendar: Calendar) -> str:
    episode = finding.periods[0].episode
    if not isinstance(episode, BiasEpisode):
        return episode_in_words(episode)
    if episode.quantile:
        return f"It {coverage_in_words(finding.size, episode.quantile)}"
    what = bias_and_peak(finding.size, episode.peak)
    text = f"It {what}, against a tolerance of {number(episode.tolerance)}"
    if bias_in_words(finding.size) == bias_in_words(episode.bias):
        return text
    return f"{text}. That is of late: over the whole alarm, it {bias_in_words(episode.bias)}"


def _when(finding: Finding, calendar: Calendar, label_delay: int = 0) -> str:
    _, episode, end, _ = finding.periods[0]
    # Days cannot date a fault to the minute.
    precision = DAY if episode.start - episode.began >= 2 * DAY else MINUTE
    began, noticed = (calendar.moment(time, precision) for time in (episode.began, episode.start))
    made = calendar.moment(episode.began - label_delay, DAY if label_delay >= 2 * DAY else precision)
    if label_delay >= precision and calendar.has_times:
        began = f"{made} by the predictions' time, and {began} by their labels'"
    text = f"It began about {began}, and was noticed {noticed}"
    if episode.pages[1:]:
        text += f". It paged again {calendar.moment(episode.pages[-1], precision)}"
    if end is not None:
        became_usual = isinstance(episode, InputEpisode) and episode.became_usual
        text += f". It {'became the usual' if became_usual else 'cleared'} {calendar.moment(end, precision)}"
    return text + f". That is the worst of {len(finding.periods)} periods" * (len(finding.periods) > 1)


def _untested_inputs(model: ModelView) -> str:
    made, texts = model.predictions, []
    if made.absent:
        texts.append(
            f"No prediction has had a value for {', '.join(made.absent)}. Is the field's name right?"
        )
    if blocks := max(made.blocks_to_learn.values()):
        time = counted(blocks, "more week")
        texts.append(f"The input alarm needs {blocks * BLOCK:,} more predictions, or {time}, to learn from.")
    return " ".join(texts)


def _what_it_takes(model: ModelView, calendar: Calendar) -> str:
    alarms, bias = model.alarms, model.settings.bias
    names = [name for name, ready in (("bias", alarms.bias_ready), ("R²", alarms.errors_ready)) if not ready]
    text = f"The {' and '.join(names)} alarm{'s' * (len(names) > 1)} could not have fired. That takes"
    if alarms.silent:
        return f"{text} new pairs."
    pairs = f"{_BLOCKS_NEEDED * bias.block_pairs:,} pairs"
    if not calendar.has_times:
        return f"{text} about {pairs}."
    days = counted(max(_DAYS_NEEDED - alarms.days, 1), "more day")
    shortest = duration(_BLOCKS_NEEDED * bias.block_interval)
    return f"{text} about {days} with pairs, or {pairs} in a steady flow of {shortest} or more."


def daemon_statements(view: DaemonView) -> Iterator[Statement]:
    if not view.health.writable:
        yield Statement(Level.CRITICAL, "Input paused", "The state cannot be written. Is the disk full?")
    elif down := [name for name, status in view.sources.items() if not (status.up or status.ended)]:
        yield Statement(Level.CRITICAL, "Source down", f"Cannot read {', '.join(down)}. The log says why.")
    if idle := [name for name, status in view.sources.items() if status.no_files]:
        yield Statement(Level.NOTICE, "No files", f"No file matches the path of {', '.join(idle)}.")
    if not view.health.reload_succeeded:
        yield Statement(
            Level.WARNING, "Reload failed", "The previous config is still in use. The log says why."
        )
    if view.recent_rejects:
        last = view.recent_rejects[-1]
        age = view.now - rejected_at(last)
        if age < _RECENT_REJECT:
            count = counted(sum(view.rejected.values()), "record")
            text = f"{count} so far, the latest from {last.source} as {last.reason}, {duration(age)} ago."
            yield Statement(Level.WARNING, "Records rejected", text)
