"""What happened to a model or a segment, as a few sentences with the present trouble first."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from r2monitor.config.schema import PREDICTION
from r2monitor.engine.snapshot import SeriesKey, Timeline
from r2monitor.stats.drops import Drop, find_drops, phases
from r2monitor.stats.history import History
from r2monitor.store.input_schema import InputEpisode
from r2monitor.views.formats import Calendar, score
from r2monitor.views.page.blame import blamed_segment
from r2monitor.views.page.cause import explain_level, explain_quantile, when, why
from r2monitor.views.page.models import SeriesScores, ShownModel, headline_of
from r2monitor.views.words import input_in_words

_MOST_TOLD = 3
_OUTLIER = 2
_SUSPECTS = 6  # segments, by rank and again by squared error


class Told(NamedTuple):
    """`segment` is named between the two parts, so that a page can make a link of it."""

    opening: str
    segment: SeriesKey | None = None
    rest: str = ""

    @property
    def text(self) -> str:
        where = f"{self.segment.dimension}={self.segment.segment}" if self.segment else ""
        return self.opening + where + self.rest


class Diagnosis:
    """`histories` are by window, shortest first. By default they are read from the snapshot."""

    def __init__(
        self,
        model: ShownModel,
        key: SeriesKey,
        calendar: Calendar,
        histories: dict[str, History] | None = None,
    ) -> None:
        self.model, self.key, self.calendar = model, key, calendar
        self.windows = model.windows_of(key)
        self.histories = histories or {
            name: history for name, one in self._timelines(key).items() if (history := one.history())
        }
        self.window, self.drops = self._telling_window()

    def _timelines(self, key: SeriesKey) -> dict[str, Timeline]:
        timelines = sorted(self.model.snapshot.timelines(key), key=lambda one: one.edges[-1] - one.edges[0])
        return {one.window: one for one in timelines if one.window in self.windows}

    def _telling_window(self) -> tuple[str | None, list[Drop]]:
        """The window that best shows its state, and the drops in it."""
        drops = {name: find_drops(history) for name, history in self.histories.items()}
        if present := {name: own[0].evidence for name, own in drops.items() if own and own[0].end is None}:
            # A shorter window dates the drop more exactly, so it wins unless its evidence is far weaker.
            window = next(name for name, evidence in present.items() if evidence >= max(present.values()) / 2)
            return window, drops[window]
        firing = any(one.end is None and one.key == self.key for one in self.model.view.periods)
        if not self.histories or (firing and self.calendar.is_live):
            # An old drop is worth telling of, but not in place of the reason for a present alarm.
            headline = headline_of(self.windows)
            return headline.window.name if headline else None, []
        # A young daemon's long windows are nearly blank.
        most = max(one.pairs.sum() for one in self.histories.values())
        window = next(name for name, one in self.histories.items() if one.pairs.sum() >= most / 2)
        return window, drops[window]

    def sentences(self, scored: SeriesScores | None = None) -> list[Told]:
        """`scored` is the window that is described where nothing dropped."""
        scored = scored or self.windows.get(self.window or "")
        if not (scored and self.model.view.pairs):
            return []
        if quantile := self.model.view.settings.quantile:  # no repair toward the mean would suit it
            return [Told(explain_quantile(scored.values, quantile))]
        told = [self._tell(one) for one in self._parted[:_MOST_TOLD]]
        if not told and not self.key.dimension and self.calendar.is_live and self._has_broken_input():
            return [
                Told("An input has broken. The scores do not show it, but its labels may be yet to come.")
            ]
        told = told or [Told(explain_level(scored.values, scored.pairs))]
        if self.key.dimension or told[0].segment in self.model.troubled[:1]:
            return told
        if self.drops and (self.drops[0].end is None or not self.calendar.is_live):
            return told[:1] + (self._of_segment() if self._has_outlier() else []) + told[1:]
        # On the page, a segment's present trouble matters more than the model's past.
        return self._of_segment() + told

    def _has_broken_input(self) -> bool:
        firing = (one.episode for one in self.model.view.periods if one.end is None)
        return any(isinstance(one, InputEpisode) and one.pages for one in firing)

    def _has_outlier(self) -> bool:
        """Whether the worst segment's errors grew so much more than the model's that it has its own fault."""
        snapshot = self.model.snapshot
        own, *worst = (
            snapshot.ranking.growth[snapshot.row_of(key)] for key in [self.key, *self.model.troubled[:1]]
        )
        return any(growth >= _OUTLIER * own for growth in worst)

    @property
    def first_drop(self) -> Drop | None:
        return self._parted[0] if self._parted else None

    @cached_property
    def _parted(self) -> list[Drop]:
        """A drop whose cause changed is told as two, the later first."""
        parted: list[Drop] = []
        for drop in self.drops:
            both = phases(self.histories[self.window or ""], drop)
            parted += both[::-1] if both and self._differ(drop, *both) else [drop]
        return parted

    def _differ(self, whole: Drop, first: Drop, second: Drop) -> bool:
        keys, seen = zip(*(self._blamed(one) or (None, one) for one in (whole, first, second)), strict=True)
        if keys[0] and len(set(keys)) > 1:  # one segment accounts for it all
            return False
        return keys[1] != keys[2] or why(seen[1])[0] != why(seen[2])[0]

    def _tell(self, drop: Drop) -> Told:
        if not (blamed := self._blamed(drop)):
            return Told(f"{when(drop, self.calendar)}{self._with_input(drop)}. {why(drop)[1]}")
        key, seen = blamed
        r2 = seen.during["r2"]
        own = f", whose own R² {'is' if drop.end is None else 'was'} {score(r2)}" * (not np.isnan(r2))
        first, _, others = why(seen)[1].partition(" ")
        rest = f"{own}. There, {first if first.isupper() else first.lower()} {others}"
        return Told(f"{when(drop, self.calendar)}, because of ", key, rest)

    def _with_input(self, drop: Drop) -> str:
        """Names an input that was broken when most of the drop's predictions were made."""
        view = self.model.view
        start, end = (time - view.predictions.label_delay for time in (drop.start, drop.end or view.span[1]))
        for _, episode, ended, _ in view.periods:
            if isinstance(episode, InputEpisode) and episode.input != PREDICTION:
                shared = min(ended or end, end) - max(episode.began, start)
                if 2 * shared > end - start or (
                    shared > 0 and abs(episode.began - start) <= 2 * drop.precision
                ):
                    broke = self.calendar.moment(episode.began, drop.precision)
                    return (
                        f", after the input {episode.input} broke, about {broke} ({input_in_words(episode)})"
                    )
        return ""

    def _blamed(self, drop: Drop) -> tuple[SeriesKey, Drop] | None:
        if self.key.dimension or not self._suspects:
            return None
        others = dict(self._suspects)
        return blamed_segment(drop, self.drops, others.pop(self.key), others)

    @cached_property
    def _suspects(self) -> dict[SeriesKey, Timeline]:
        """With the model's own timeline. Reading those of all segments would take too long."""
        model, window = self.model, self.window or ""
        rss = model.segment_values(self.windows[window], "rss")
        places = [*model.ranked[:_SUSPECTS], *np.argsort(-rss)[:_SUSPECTS]]
        keys = dict.fromkeys([self.key, *(model.segment_keys[place] for place in places)])
        found = {key: timeline for key in keys if (timeline := self._timelines(key).get(window))}
        return found if self.key in found else {}

    def _of_segment(self) -> list[Told]:
        """A small segment can break while its model hardly moves."""
        for key in self.model.troubled[:1]:
            own = Diagnosis(self.model, key, self.calendar)
            present = own.drops and own.drops[0].end is None
            in_alarm = any(one.end is None and one.key == key for one in self.model.view.periods)
            if present or in_alarm or (own.drops and not self.drops):
                text = own.sentences()[0].text
                return [Told("In ", key, f": {text}")]
        return []
