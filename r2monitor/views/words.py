"""Says in plain words what the numbers mean."""

import logging
import math

from r2monitor.core.timebase import iso
from r2monitor.engine.snapshot import Event, SeriesKey
from r2monitor.stats.drift import DriftEvent
from r2monitor.stats.episode import AnyEpisode, BiasEpisode
from r2monitor.stats.errors.evidence import GREW
from r2monitor.stats.inputs.blocks import LEVELS, SIZE
from r2monitor.stats.inputs.judge import is_other_size
from r2monitor.store.input_schema import InputEpisode

_LEVELS = ("10th percentile", "lower quartile", "median", "upper quartile", "90th percentile", "mean")
_NOTABLE = 1.5  # times an episode's mean; a lower peak is not worth a mention


def printable(text: str) -> str:
    """Users' text, unable to start a new line or to steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def amount(value: float, digits: int = 3) -> str:
    """
    >>> amount(6.1234), amount(12345.6), amount(0.00001234)
    ('6.12', '12,346', '1.23e-05')
    """
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def rounded_up(value: float) -> float:
    """The next number above with three significant digits."""
    if value <= 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{(math.floor(value / step) + 1) * step:.3g}")


def bias_in_words(bias: float) -> str:
    return f"predicts {amount(abs(bias))} too {'low' if bias > 0 else 'high'}"


def drift_in_words(drift: DriftEvent) -> str:
    change = "grew" if drift.grew else "shrank"
    return f"errors {change}, from an RMSE of {amount(drift.rmse_before)} to {amount(drift.rmse_after)}"


def series_name(key: SeriesKey) -> str:
    return printable(key.model if key.dimension is None else f"{key.model}, {key.dimension}={key.segment}")


def bias_and_peak(bias: float, peak: float) -> str:
    return bias_in_words(bias) + f", at worst {amount(abs(peak))}" * (abs(peak) > _NOTABLE * abs(bias))


def share_in_words(share: float) -> str:
    return "none" if share < 0.005 else "all" if share > 0.995 else f"{share:.0%}"


def coverage_in_words(bias: float, quantile: float) -> str:
    coverage = min(max(quantile - bias, 0), 1)
    return f"covers {coverage:.0%} of the labels, where it should cover {100 * quantile:g}%"


def input_in_words(episode: InputEpisode) -> str:
    """What broke, without the input's name."""
    seen, usual = episode.seen, episode.usual
    named = (
        amount(episode.value, 4)
        if episode.value is not None
        else episode.category and f"'{episode.category}'"
    )
    if episode.reason == "missing":
        return f"{share_in_words(seen)} missing, usually {share_in_words(usual)}"
    if episode.reason == "stuck":
        return f"stuck at {named or 'one value'}" + f" in {seen:.0%} of the predictions" * (seen < 0.995)
    if episode.reason == "new":
        what = f"a new category, {named}" if named else "new categories"
        return f"{what}; {share_in_words(seen)} of its values are new"
    if episode.measure == SIZE and is_other_size(seen, usual):
        factor = amount(max(seen / usual, usual / seen), 2)
        return f"about {factor} times {'its usual size' if abs(seen) > abs(usual) else 'smaller than usual'}"
    return f"its {_LEVELS[episode.measure - LEVELS]} is {amount(seen)}, where {amount(usual)} is usual"


def episode_in_words(episode: AnyEpisode) -> str:
    if isinstance(episode, InputEpisode):
        return f"{episode.input}: {input_in_words(episode)}"
    if isinstance(episode, BiasEpisode) and episode.quantile:
        return coverage_in_words(episode.bias, episode.quantile)
    if isinstance(episode, BiasEpisode):
        return bias_and_peak(episode.bias, episode.peak)
    value, against = amount(episode.value), amount(episode.against)
    if episode.reason == GREW:
        return f"RMSE reached {value}, where {against} is usual"
    score = {"min_r2": "R²", "max_mae": "MAE", "max_wape": "WAPE"}[episode.reason]
    return f"{score} reached {value}, past its {episode.reason} of {against}"


def log_line(event: Event) -> tuple[int, str]:
    """A level, and a line with the evidence."""
    change, name = event.change, f"model {series_name(event.key)}"
    if isinstance(change, DriftEvent):
        return logging.INFO, f"{name}: drift at {iso(change.time)}: {drift_in_words(change)}"
    episode, when = change.episode, iso(change.time)
    start, news, recovery = f"{name}: R² alarm", episode_in_words(episode), ""
    if isinstance(episode, InputEpisode):
        start, news = f"{name}: input alarm", printable(news)
        recovery = ", because the change has become usual" * episode.became_usual
    elif isinstance(episode, BiasEpisode) and episode.quantile:
        start = f"{name}: bias alarm"
    elif isinstance(episode, BiasEpisode):
        tolerance = amount(episode.tolerance)
        evidence = f"on evidence worth {change.pairs:,.0f} pairs, against a tolerance of {tolerance}"
        start, news = f"{name}: bias alarm", f"{bias_in_words(change.mean)} {evidence}"
        recovery = f": residual mean {amount(change.mean)} {evidence}"
    if change.ends_episode:
        why = ", because pairs have stopped" if change.what == "silent" else recovery
        past = f"since {iso(episode.start)} it was firing: {printable(episode_in_words(episode))}"
        return logging.INFO, f"{start} cleared at {when}{why}; {past}"
    what = "paged again" if episode.pages[1:] else "reached severity 2" if episode.pages else "fired"
    return logging.WARNING, f"{start} {what} at {when}: {news}; it began about {iso(episode.began)}"
