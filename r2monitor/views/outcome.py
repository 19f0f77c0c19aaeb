"""Everything that a replay shows."""

from dataclasses import dataclass
from functools import cached_property

from r2monitor.config.values import WHOLE
from r2monitor.engine.findings import low_throughout, past_findings
from r2monitor.engine.snapshot import Event, ModelView, Period, Snapshot
from r2monitor.stats.episode import AlarmEvent
from r2monitor.store.rejects import Reject
from r2monitor.views.formats import Calendar
from r2monitor.views.page.recorder import Recorder
from r2monitor.views.statements import Statement, statements


@dataclass(frozen=True)
class Outcome:
    snapshot: Snapshot
    events: list[Event]
    rejected: dict[str, int]
    examples: list[Reject]
    has_times: bool  # if not, records are numbered from 0, and those numbers stand in for times
    notes: list[str]
    recorder: Recorder  # empty unless the history was asked for

    @property
    def pairs(self) -> int:
        return sum(model.pairs for model in self.snapshot.models)

    @property
    def models(self) -> list[ModelView]:
        """Those that there is something to say about."""
        return [
            one
            for one in self.snapshot.models
            if one.pairs or (one.settings.inputs and one.predictions.total)
        ]

    @cached_property
    def periods(self) -> dict[str, list[Period]]:
        """Every episode, by model."""
        periods: dict[str, list[Period]] = {model.name: [] for model in self.snapshot.models}
        for key, change in self.events:
            if isinstance(change, AlarmEvent) and change.ends_episode:
                periods[key.model].append(
                    Period(
                        key,
                        change.episode,
                        change.time,
                        "recovery" if change.what == "cleared" else "silence",
                    )
                )
        for model in self.snapshot.models:
            periods[model.name] += [one for one in model.periods if one.end is None]
            periods[model.name] += low_throughout(model, periods[model.name], *self.whole_r2[model.name])
        return periods

    def statements(self, model: ModelView) -> list[Statement]:
        found = past_findings(model, self.periods[model.name], self.whole_r2[model.name][1])
        return statements(model, found, Calendar(self.has_times), self.snapshot.rank_of)

    @cached_property
    def whole_r2(self) -> dict[str, tuple[float, float]]:
        """Each model's R² over all of the history, and the upper end of its interval."""
        scores = next(window.scores for window in self.snapshot.windows if window.name == WHOLE)
        rows = zip(self.snapshot.models, self.snapshot.rows, strict=True)
        return {model.name: (float(scores["r2"][row]), float(scores["r2_upper"][row])) for model, row in rows}
