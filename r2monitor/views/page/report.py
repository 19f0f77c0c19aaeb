"""`replay --html`: the status page's view of a whole history, as one file."""

from collections import defaultdict
from typing import NamedTuple

from r2monitor.config.values import WHOLE
from r2monitor.engine.findings import Level
from r2monitor.engine.snapshot import SeriesKey
from r2monitor.stats.drift import DriftEvent
from r2monitor.views.alarm_rows import Row
from r2monitor.views.formats import Calendar
from r2monitor.views.outcome import Outcome
from r2monitor.views.page.detail import Detail
from r2monitor.views.page.diagnosis import Diagnosis
from r2monitor.views.page.models import ShownModel, models_of, worst_first
from r2monitor.views.page.render import render
from r2monitor.views.page.segments import SEGMENTS_PER_PAGE, Segment, SegmentTable
from r2monitor.views.rejects import rejections
from r2monitor.views.report import tuning_advice

_MODELS_IN_FULL = 12
_SEGMENTS_IN_FULL, _SEGMENTS_LISTED = 8, 1000  # for each of those


class InFull(NamedTuple):
    detail: Detail
    rows: list[Segment]
    segments: list[Detail]  # of those in trouble
    addresses: dict[SeriesKey, str]  # of the same, within the report


def report_page(outcome: Outcome, result: Row, files: list[str]) -> bytes:
    """`result` is what --json prints."""
    calendar = Calendar(outcome.has_times)
    periods = outcome.periods
    drifts: dict[str, list[DriftEvent]] = defaultdict(list)
    for key, change in outcome.events:
        if isinstance(change, DriftEvent):
            drifts[key.model].append(change)
    rows = {row["model"]: row for row in result["models"]}
    models = [model for model in models_of(outcome.snapshot) if model.name in rows]
    for model in models:
        model.findings = outcome.statements(model.view)
    models = worst_first(models)

    def in_full(number: int, model: ShownModel) -> InFull:
        name, history = model.name, outcome.recorder.history(model.name)
        diagnosis = Diagnosis(model, model.key, calendar, {WHOLE: history} if history else None)
        detail = Detail(diagnosis, periods[name], drifts[name], WHOLE)
        span = history.span if history else None
        named = [one.segment for one in detail.sentences if one.segment]
        alarmed = {one.key for one in periods[name]}
        once_alarmed = [key for key in map(model.segment_keys.__getitem__, model.ranked) if key in alarmed]
        drawn = list(dict.fromkeys([*named, *model.troubled, *once_alarmed]))[:_SEGMENTS_IN_FULL]
        return InFull(
            detail,
            SegmentTable(model, model.windows[WHOLE]).rows(0, _SEGMENTS_LISTED),
            [Detail(Diagnosis(model, key, calendar), periods[name], [], WHOLE, span) for key in drawn],
            {key: f"#model-{number}-{place}" for place, key in enumerate(drawn, 1)},
        )

    return render(
        "report.html",
        calendar=calendar,
        files=files,
        result=result,
        first=min(model.view.span[0] for model in models),
        last=max(model.view.span[1] for model in models),
        level=models[0].state.level,
        models=models,
        alarmed=sum(any(not one.key.dimension for one in own) for own in periods.values()),
        pages=sum(alarm["paged"] for alarm in result["alarms"]),
        untested=sum(model.state.level == Level.NOTICE for model in models),
        advice={name: tuning_advice(row) for name, row in rows.items()},
        details=[in_full(number, model) for number, model in enumerate(models[:_MODELS_IN_FULL], 1)],
        page_size=SEGMENTS_PER_PAGE,
        rejections=rejections(
            {(None, reason): count for reason, count in outcome.rejected.items()}, outcome.examples
        ),
    )
