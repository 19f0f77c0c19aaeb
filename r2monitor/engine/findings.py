"""Says, once, what is wrong with a model.

The page, the report, the terminal and the log put these findings into words, and /metrics exports them for
the alert rules. None of those has a condition of its own.
"""

import math
from collections.abc import Iterator
from enum import Enum, IntEnum
from typing import NamedTuple

from r2monitor.config.schema import PREDICTION
from r2monitor.engine.models import LATE_SPELL
from r2monitor.engine.snapshot import ModelView, Period, SeriesKey
from r2monitor.join.accounts import FOREIGN, REUSED
from r2monitor.join.rows import LABEL
from r2monitor.stats.episode import BiasEpisode, ErrorEpisode
from r2monitor.store.input_schema import InputEpisode

_UNMATCHED_RUN, _UNMATCHED_AT_FIRST = 20, 3  # records of each side
_REUSED_SHARE, _FOREIGN_SHARE, _FEWEST_SUSPECTS = 0.2, 0.3, 10


class Level(IntEnum):
    OK = 0
    NOTICE = 1
    WARNING = 2
    CRITICAL = 3  # pages


class Kind(Enum):
    """Each has a title and a level, and they stand worst first. Its `size` is in the comment."""

    low_r2 = "Low R²", Level.CRITICAL  # the error ratio, or 0 where the usual is not known
    bias = "Bias alarm", Level.CRITICAL  # the bias
    worse = "Got worse", Level.CRITICAL  # which page of its episode this is
    broken_input = "An input broke", Level.CRITICAL  # 1, with the input as its step
    modest_bias = "Bias alarm", Level.WARNING  # the bias
    shared_ids = "Ids are shared", Level.WARNING  # the share of its labels that seem another model's
    reused_ids = "Ids are reused", Level.WARNING  # the share of its predictions that are ignored
    nothing_matches = "Nothing matches", Level.WARNING  # the labels in a row that found no prediction
    errors_grew = "Errors grew", Level.WARNING  # as low_r2
    odd_input = "Input changed", Level.WARNING  # as broken_input, but the predictions have not moved with it
    worse_than_baseline = "Worse than its baseline", Level.WARNING  # its loss over the baseline's
    no_predictions = "No predictions", Level.WARNING  # seconds without one
    worse_than_mean = "Worse than the mean", Level.WARNING  # 1
    no_labels = "No labels", Level.WARNING  # seconds without a pair
    segment_bias = "Segment bias", Level.WARNING  # the number of segments
    late_pairs = "Late pairs", Level.WARNING  # their number so far
    waiting = "Waiting", Level.NOTICE  # 1
    cannot_tell = "Cannot tell yet", Level.NOTICE  # the number of days with pairs
    inputs_untested = "Inputs untested", Level.NOTICE  # their number
    segments_untested = "Segments untested", Level.OK  # their number

    def __init__(self, title: str, level: Level) -> None:
        self.title, self.level = title, level


_PLACES = {kind: place for place, kind in enumerate(Kind)}


class Finding(NamedTuple):
    kind: Kind
    level: Level  # the kind's, but a shadow model's is never critical
    size: float
    periods: list[Period]  # the episodes that it tells of, worst first
    step: str = ""  # tells apart several findings of one kind


def present_findings(model: ModelView, now: int) -> list[Finding]:
    """What is wrong now, worst first."""
    found = list(_of_periods(model, [one for one in model.periods if one.end is None], live=True))
    if (quiet := now - (model.last_pair or model.first_seen)) > model.silence + model.downtime:
        found.append(_finding(model, Kind.no_labels, quiet / 1e6))
    expected, made = model.settings.expect_predictions_every, model.predictions
    if expected and (quiet := now - (made.last or model.first_seen)) > expected + made.downtime:
        found.append(_finding(model, Kind.no_predictions, quiet / 1e6))
    if model.last_late is not None and now - model.last_late < LATE_SPELL:
        found.append(_finding(model, Kind.late_pairs, model.late_pairs))
    return _worst_first([*found, *_of_ids(model, live=True)])


def past_findings(model: ModelView, periods: list[Period], r2_upper: float) -> list[Finding]:
    """What went wrong in a replayed history, given its periods and the most that its R² can be."""
    found = [one for one in _of_periods(model, periods, live=False) if one.kind != Kind.worse_than_mean]
    found += [_finding(model, Kind.worse_than_mean, 1)] * (r2_upper < 0 and not model.settings.quantile)
    return _worst_first([*found, *_of_ids(model, live=False)])


def low_throughout(model: ModelView, periods: list[Period], r2: float, r2_upper: float) -> list[Period]:
    """A replayed history may be too short for the R² alarm, and yet surely below `min_r2` as a whole."""
    least, alarmed = model.settings.min_r2, any(isinstance(one.episode, ErrorEpisode) for one in periods)
    if alarmed or least is None or not r2_upper < least or model.oldest is None or model.clock is None:
        return []
    episode = ErrorEpisode(
        start=model.clock, began=model.oldest, pages=(model.clock,), reason="min_r2", value=r2, against=least
    )
    return [Period(SeriesKey(model.name), episode, None)]


def _peak(period: Period) -> float:
    return 0 if isinstance(period.episode, InputEpisode) else period.episode.peak


def _worst_first(found: list[Finding]) -> list[Finding]:
    return sorted(found, key=lambda one: _PLACES[one.kind])


def _finding(
    model: ModelView, kind: Kind, size: float, periods: list[Period] | None = None, step: str = ""
) -> Finding:
    return Finding(
        kind, kind.level if model.settings.page else min(kind.level, Level.WARNING), size, periods or [], step
    )


def _of_ids(model: ModelView, live: bool) -> Iterator[Finding]:
    """A replay goes by all of its records, and a daemon by the recent ones."""
    if not (own := model.join):
        return
    (predictions, labels), (repeated, _) = own.unmatched_run, own.duplicates
    labels = max(labels, (model.loose_labels or own).unmatched_run[LABEL])
    if min(predictions, labels) >= (_UNMATCHED_RUN if own.matched else _UNMATCHED_AT_FIRST):
        yield _finding(model, Kind.nothing_matches, labels)
    for kind, sign, least, among in (
        (Kind.reused_ids, REUSED, _REUSED_SHARE, own.predictions + repeated),
        (Kind.shared_ids, FOREIGN, _FOREIGN_SHARE, own.matched),
    ):
        share = own.suspect_share[sign] if live else min(own.suspect[sign] / max(among, 1), 1)
        if share >= least and own.suspect[sign] >= _FEWEST_SUSPECTS:
            yield _finding(model, kind, share)


def _of_inputs(model: ModelView, periods: list[Period]) -> Iterator[Finding]:
    by_input: dict[str, list[Period]] = {}
    for one in periods:
        if isinstance(one.episode, InputEpisode):
            by_input.setdefault(one.episode.input, []).append(one)
    if any(own[0].episode.pages for own in by_input.values()):
        by_input.pop(PREDICTION, None)  # that it moved is told with the input
    for name, own in by_input.items():
        yield _finding(model, Kind.broken_input if own[0].episode.pages else Kind.odd_input, 1, own, name)
    made = model.predictions
    if untested := [
        name for name in model.settings.inputs if made.blocks_to_learn[name] or name in made.absent
    ]:
        yield _finding(model, Kind.inputs_untested, len(untested))


def _of_periods(model: ModelView, periods: list[Period], live: bool) -> Iterator[Finding]:
    alarms = model.alarms
    periods = sorted(periods, key=lambda one: (-one.episode.severity, -abs(_peak(one))))
    own = [one for one in periods if one.key.dimension is None]
    if biased := [one for one in own if isinstance(one.episode, BiasEpisode)]:
        worst = biased[0].episode
        assert isinstance(worst, BiasEpisode)
        size = alarms.bias if live and not math.isnan(alarms.bias) else worst.bias
        yield _finding(
            model,
            Kind.bias if worst.pages else Kind.modest_bias,
            size,
            biased,
            "coverage" * bool(worst.quantile),
        )
    # Errors that grew through a bias are told of as that bias.
    grown = [
        one for one in own if isinstance(one.episode, ErrorEpisode) and not (biased and one.episode.from_bias)
    ]
    if grown:
        size = alarms.error_ratio if live and alarms.error_ratio > 0 else _peak(grown[0])
        yield _finding(model, Kind.low_r2 if grown[0].episode.pages else Kind.errors_grew, size, grown)
    for name, found in (("bias", biased), ("r2", grown)) if live else ():
        for number in range(2, len(found[0].episode.pages) + 1 if found else 0):
            yield _finding(model, Kind.worse, number, found, f"{name}-{number}")
    if alarms.worse_than_mean and not model.settings.quantile:  # a quantile is not meant to be near the mean
        yield _finding(model, Kind.worse_than_mean, 1)
    if model.settings.page and model.verdict and model.verdict.upper < 0:
        yield _finding(model, Kind.worse_than_baseline, 1 - model.verdict.skill)
    yield from _of_inputs(model, own)
    if segments := [one for one in periods if one.key.dimension is not None]:
        yield _finding(model, Kind.segment_bias, len({one.key for one in segments}), segments)
    if not model.pairs:
        yield _finding(model, Kind.waiting, 1)
    elif not (alarms.bias_ready and alarms.errors_ready):
        yield _finding(model, Kind.cannot_tell, alarms.days)
    if alarms.segments_not_ready:
        yield _finding(model, Kind.segments_untested, alarms.segments_not_ready)
