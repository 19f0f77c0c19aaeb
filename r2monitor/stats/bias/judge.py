"""Fires, pages and clears one series' bias alarm, unit by unit."""

import math
from typing import Any

import msgspec
import numpy as np

from r2monitor.core.arrays import Bools, Table, blank_row
from r2monitor.core.timebase import NEVER
from r2monitor.stats.bias.evidence import Evidence, Limits
from r2monitor.stats.bias.sustain import Sustained
from r2monitor.stats.episode import AlarmEvent, BiasEpisode, Change
from r2monitor.stats.spans import ALWAYS, SPANS

_LARGE = 4.5  # tolerances; above a daily cycle with a modest bias on top
_LARGE_SPAN = 32
# With the automatic tolerance, a lasting bias pages when it is surely above the first, and likely the second.
_WORTH_A_PAGE = 1.5, 1.75  # tolerances
_MUCH_WORSE = 3
_NOISIER = 2  # times the spread at the firing
# By whether the units are days: how many standard errors below the fault's level a recovery must be,
# and the span that is long enough without that.
_RECOVERED, _LONG = (4.5, np.where(SPANS < 8, 4.5, 3.2)), (128, 64)

STATUS = blank_row(
    spent=ALWAYS,  # pairs before this time cannot fire again
    cleared=ALWAYS,  # when the latest recovery began
    sustained_since=NEVER,
    quiet_tolerance=0.0,  # the least with which no unit so far would have fired
    # What blocks, and what days, last saw and allowed.
    estimate=np.full(2, np.nan),
    tolerance=np.full(2, np.nan),
    detectable=np.full(2, np.inf),
    slow_blocks=False,  # whether they come so seldom that the days have the fresher estimate
    day_sd=np.nan,
    label_size=np.nan,
)


class Judge:
    """Give it the series' units in order of time."""

    def __init__(
        self, status: Table, episode: BiasEpisode | None, sustained: Sustained | None = None
    ) -> None:
        self._status, self.episode, self._sustained = status, episode, sustained
        self.events: list[AlarmEvent] = []

    def end_by_silence(self, last_pair: int, time: int) -> None:
        if self.episode:
            self._status["spent"] = last_pair
            self.events.append(AlarmEvent("silent", time, self.episode))
        self.episode = None

    def step(self, evidence: Evidence, row: int) -> None:
        self._evidence, self._row, self._time = evidence, row, int(evidence.time[row])
        if (episode := self.episode) and self._goes_on_unchanged(episode):
            return
        self._mean, self._count, self._starts = (
            evidence.mean[row],
            evidence.count[row],
            evidence.span_starts(row),
        )
        cleared, ended = int(self._status["cleared"]), None
        limits = (
            evidence.limits_during(row, cleared, episode.day_sd)
            if episode
            else evidence.limits_after(row, cleared)
        )
        if episode and self._clear(episode, self._held(episode, limits)):
            ended = episode
        if not self.episode:
            self._fire(limits)
        if episode := self.episode:
            # A bias that changes its sign is no better for it.
            if ended:
                episode.pages, episode.day_sd = ended.pages, ended.day_sd
            self._escalate(episode, self._held(episode, limits), bool(ended and ended.pages))

    def _goes_on_unchanged(self, episode: BiasEpisode) -> bool:
        """Counts the unit in. Says whether it can neither clear the episode nor make it worse."""
        evidence, row = self._evidence, self._row
        # A day is judged again if more of its pairs come, but counts here once.
        if episode.daily == evidence.daily and evidence.starts[row, 0] >= episode.counted:
            episode.count += float(evidence.counts[row, 0])
            episode.total += float(evidence.sums[row, 0])
            episode.counted = self._time
        if not math.isnan(configured := evidence.rules["tolerance"][row]):
            episode.tolerance = float(configured)  # a reload may have changed it
        least, most = sorted(episode.sign * mean for mean in evidence.extremes[row])
        worst = min(abs(episode.peak), _MUCH_WORSE * episode.paged_size)
        return episode.tolerance / 2 < least and most <= worst and not episode.settling

    def _held(self, episode: BiasEpisode, limits: Limits) -> Limits:
        return Limits(np.asarray(episode.tolerance), limits.error, limits.margin, limits.chance)

    def _fire(self, limits: Limits) -> None:
        evidence, row = self._evidence, self._row
        fires = (np.abs(self._mean) > limits.firing) & (self._starts >= self._status["spent"])
        if not fires.any():
            return
        span = int(np.argmax(np.where(fires, np.abs(self._mean) * np.sqrt(self._count), -1)))
        sign = 1 if self._mean[span] > 0 else -1
        # The run of units with the strongest evidence starts closest to the change.
        units = min(np.count_nonzero(evidence.starts[row] >= self._status["spent"]), 2 * SPANS[span])
        count, total = np.cumsum(evidence.counts[row, :units]), np.cumsum(evidence.sums[row, :units])
        first = int(np.argmax(sign * total / np.sqrt(count)))
        self.episode = BiasEpisode(
            start=self._time,
            began=int(evidence.starts[row, first]),
            peak=float(max(self._mean[span], total[first] / count[first], key=abs)),
            sign=sign,
            daily=evidence.daily,
            tolerance=float(limits.tolerance[span]),
            sd=float(evidence.sd[row, span]),
            day_sd=float(evidence.day_sd[row]),
            count=float(count[first]),
            total=float(total[first]),
            counted=self._time,
            quantile=None if np.isnan(level := float(evidence.rules["quantile"][row])) else level,
        )
        self._report("fired", self._mean[span], self._count[span])

    def _escalate(self, episode: BiasEpisode, limits: Limits, must_page: bool) -> None:
        toward = episode.sign * self._mean
        during = (toward > limits.firing) & (self._starts >= episode.began)
        span = int(np.argmax(np.where(during, toward, 0)))
        if during[span] and toward[span] > abs(episode.peak):
            episode.peak = float(self._mean[span])
        if episode.daily == self._evidence.daily:
            episode.settle(abs(episode.peak))
        surely = np.where(self._starts >= episode.began, toward - 2 * limits.error, -np.inf)
        if episode.pages:
            worse = during & (surely > _MUCH_WORSE * episode.paged_size) & (not episode.settling)
            found = self._first(worse)
        else:
            large = (
                (surely > _LARGE * episode.tolerance)
                & (SPANS <= _LARGE_SPAN)
                & self._evidence.steady[self._row]
            )
            found = self._first(large) or self._lasting(episode, limits)
        if must_page or found:
            mean, count = found or (episode.bias, episode.count)
            episode.page(self._time, max(abs(episode.peak), float(abs(mean))))
            self._report("paged", mean, count)

    def _first(self, spans: Bools) -> tuple[float, float] | None:
        """The mean and count of the shortest of these spans."""
        return (self._mean[spans.argmax()], self._count[spans.argmax()]) if spans.any() else None

    def _lasting(self, episode: BiasEpisode, limits: Limits) -> tuple[float, float] | None:
        rules = self._evidence.rules[self._row]
        automatic = np.isnan(rules["tolerance"]) and np.isnan(rules["tolerance_share"])
        surely, likely = (episode.tolerance * (factor if automatic else 1) for factor in _WORTH_A_PAGE)
        if self._evidence.daily:
            toward = episode.sign * self._mean
            long = (self._starts >= episode.began) & (self._time - self._starts >= rules["sustain"])
            return self._first(long & (toward - 2 * limits.error > surely) & (toward > likely))
        if not (sustained := self._whole_sustain()):
            return None
        mean, count = sustained
        day_error = np.nan_to_num(self._evidence.day_sd[self._row]) * 2  # real days have heavy tails
        error = max(limits.error[-1] * np.sqrt(self._count[-1] / count), day_error)
        return (
            sustained if episode.sign * mean - 2 * error > surely and episode.sign * mean > likely else None
        )

    def _whole_sustain(self) -> tuple[float, float] | None:
        """The mean and count of the last `sustain`, if a whole one has passed since the last repair."""
        assert self._sustained
        whole = self._time - self._status["sustained_since"] >= self._evidence.rules["sustain"][self._row]
        return self._sustained.mean(self._row) if whole else None

    def _clear(self, episode: BiasEpisode, limits: Limits) -> bool:
        evidence, tolerance, toward = self._evidence, episode.tolerance, episode.sign * self._mean
        low = (toward <= tolerance / 2) & (self._starts >= episode.start)
        if not low.any():
            return False
        level: Any = episode.sign * evidence.mean_since(self._row, episode.began)
        if evidence.daily:  # days are too few for a recovery to be left in the fault's level
            level = np.fmax(level, episode.sign * evidence.levels_before(self._row, episode.began))
        at_most = toward + _RECOVERED[evidence.daily] * limits.error
        # A bias that is merely lost in far larger errors has not been repaired.
        calm = evidence.sd[self._row] <= _NOISIER * episode.sd
        turned = low & (-toward > limits.firing)
        clears = turned | (low & calm & (at_most < np.maximum(level, tolerance)))
        clears |= low & (_LONG[evidence.daily] <= SPANS) & (calm | (at_most < abs(episode.peak)))
        if not clears.any():
            return False
        if not evidence.daily:
            # A repair is a sudden drop. A gentle one, while the bias lasts on average, is a cycle's trough.
            repaired = (low & (at_most < level - tolerance)).any()
            lasts = (whole := self._whole_sustain()) and episode.sign * whole[0] > tolerance
            if not repaired and (lasts or episode.daily):
                return False
        assert evidence.daily or self._sustained
        if evidence.daily or (
            repaired and self._sustained and episode.sign * self._sustained.mean(self._row)[0] > tolerance / 2
        ):
            self._status["sustained_since"] = self._time  # the fault must not count towards a later page
        span = int(clears.argmax())
        self._status["spent"] = self._status["cleared"] = self._starts[span]
        if (
            episode.daily == evidence.daily and episode.count > self._count[span]
        ):  # its size leaves out the recovery
            episode.count -= float(self._count[span])
            episode.total -= float(self._mean[span] * self._count[span])
        self._report("cleared", self._mean[span], self._count[span])
        self.episode = None
        return True

    def _report(self, what: Change, mean: float, pairs: float) -> None:
        assert self.episode
        copy = msgspec.structs.replace(self.episode)
        self.events.append(AlarmEvent(what, self._time, copy, float(mean), float(pairs)))
