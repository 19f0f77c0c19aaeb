"""/v1/status: what the page says, for programs."""

from collections.abc import Mapping

import msgspec

from r2monitor.core.timebase import iso
from r2monitor.engine.findings import present_findings
from r2monitor.views.alarm_rows import Row
from r2monitor.views.daemon import DaemonView
from r2monitor.views.formats import Calendar
from r2monitor.views.inputs import inputs_of
from r2monitor.views.page.diagnosis import Diagnosis
from r2monitor.views.page.models import ShownModel
from r2monitor.views.page.overview import Overview
from r2monitor.views.statements import Statement, statements
from r2monitor.views.verdicts import skill_scores, verdict

HEADERS = {
    "Content-Type": "application/json",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MODELS_EXPLAINED = _SEGMENTS_LISTED = 20


def status_json(view: DaemonView, query: Mapping[str, str]) -> bytes:
    """A NaN is written as null."""
    overview = Overview(view)
    models = [model for model in overview.models if query.get("model", model.name) == model.name]
    return msgspec.json.encode(
        {
            "time": iso(view.now),
            "level": overview.level.name.lower(),
            "title": overview.title,
            "findings": list(map(_finding, overview.findings)),
            "models": [
                _model(model, view.now, overview.calendar, explained=place < _MODELS_EXPLAINED)
                for place, model in enumerate(models)
            ],
        }
    )


def _finding(statement: Statement) -> Row:
    return statement._asdict() | {"level": statement.level.name.lower()}


def _model(model: ShownModel, now: int, calendar: Calendar, explained: bool) -> Row:
    view, growth = model.view, model.snapshot.ranking.growth
    told = Diagnosis(model, model.key, calendar).sentences() if explained else []
    return {
        "model": model.name,
        "level": model.state.level.name.lower(),
        "state": model.state.title,
        "findings": [
            {"finding": finding.kind.name} | _finding(statement)
            for finding in present_findings(view, now)
            for statement in statements(view, [finding], calendar, model.snapshot.rank_of)
        ],
        "cause": " ".join(one.text for one in told) or None,
        "verdict": verdict(view),
        "predictions": view.predictions.total,
        "pairs": view.pairs,
        "last_pair": None if view.last_pair is None else iso(view.last_pair),
        "scores": [{"window": name, "pairs": one.pairs} | one.values for name, one in model.windows.items()],
        "skills": [
            {"window": one.window, "baseline": one.baseline} | skill_scores(one) for one in view.skills
        ],
        "inputs": [
            {"input": one.name, "window": window} | one.values
            for window in model.windows
            for one in inputs_of(model.snapshot, model.name, window)
        ],
        "worst_segments": [
            {
                "dimension": key.dimension,
                "segment": key.segment,
                "error_growth": float(growth[model.snapshot.row_of(key)]),
            }
            for key in model.troubled[:_SEGMENTS_LISTED]
        ],
    }
