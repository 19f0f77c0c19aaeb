"""The page at /."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from r2monitor.engine.findings import Level
from r2monitor.engine.snapshot import SeriesKey
from r2monitor.views.daemon import DaemonView
from r2monitor.views.formats import Calendar
from r2monitor.views.page.detail import Detail
from r2monitor.views.page.diagnosis import Diagnosis
from r2monitor.views.page.models import ShownModel
from r2monitor.views.page.overview import Overview
from r2monitor.views.page.render import POLICY, render
from r2monitor.views.page.search import matcher
from r2monitor.views.page.segments import SEGMENTS_PER_PAGE, SegmentTable
from r2monitor.views.page.welcome import first_request
from r2monitor.views.rejects import rejections

_POLICY = f"{POLICY}; connect-src 'self'"  # to fetch itself again
HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_PARAMETERS = ("model", "dimension", "segment", "window", "find", "sort", "page", "after", "refresh")
_MODELS_PER_PAGE = 20
_MODELS_EXPLAINED = 5
# Slow for a large daemon, as the page shares a thread with /metrics.
_REFRESH_SECONDS, _SLOW_REFRESH_SECONDS, _MANY_SERIES = 5, 30, 2000


class Paged(NamedTuple):
    rows: list[Any]
    matching: int
    page: int
    pages: int
    after: str | None = None  # where the next page goes on


class Links:
    """Each is only a query, so that it holds under whatever path a proxy serves the page."""

    def __init__(self, asked: dict[str, str]) -> None:
        self._asked, self.refresh = asked, asked.get("refresh")

    def changed(self, **changes: object) -> str:
        return "?" + urlencode(
            {name: one for name, one in (self._asked | changes).items() if one is not None}
        )

    def to(self, key: SeriesKey | None = None, **more: object) -> str:
        """A model's or a segment's own view, or else the first page."""
        series = key._asdict() if key else {}
        return self.changed(**dict.fromkeys(self._asked.keys() - {"refresh"}) | series | more)


def status_page(view: DaemonView, query: Mapping[str, str]) -> bytes:
    """`find`, `sort` and `page` are about segments if a model is asked for, and else about models."""
    asked = {name: query[name] for name in _PARAMETERS if query.get(name)}
    overview = Overview(view)
    models, calendar = overview.models, overview.calendar
    listed = _listed(models, asked)
    detail = _detail(listed.rows[0], asked, calendar) if listed.rows else None
    browsing = bool(asked.keys() & {"model", "find"}) or listed.page > 1
    # A lone model's own section says it all.
    explained = [] if browsing or len(models) == 1 else overview.troubled[:_MODELS_EXPLAINED]
    large = len(view.snapshot.keys) >= _MANY_SERIES or len(models) > _MODELS_PER_PAGE
    return render(
        "status.html",
        policy=_POLICY,
        view=view,
        overview=overview,
        calendar=calendar,
        level=overview.level,
        asked=asked,
        links=Links(asked),
        refresh=_whole_number(asked.get("refresh"), _SLOW_REFRESH_SECONDS if large else _REFRESH_SECONDS),
        explained=[(model, Diagnosis(model, model.key, calendar).sentences()[:1]) for model in explained],
        listed=listed,
        detail=detail,
        segments=detail and _segments(detail, asked if "model" in asked else {}),
        request=first_request(view.config),
        kinds={name: source.type for name, source in view.config.named_sources().items()},
        rejections=rejections(view.rejected, view.recent_rejects),
    )


def _whole_number(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 7 else default


def _page_of(asked: Mapping[str, str], rows: int, size: int) -> tuple[int, int]:
    pages = max(-(-rows // size), 1)
    return min(max(_whole_number(asked.get("page"), 1), 1), pages), pages


def _listed(models: list[ShownModel], asked: Mapping[str, str]) -> Paged:
    if "model" in asked:
        return Paged([model for model in models if model.name == asked["model"]], 1, 1, 1)
    matches = matcher(asked.get("find", ""))
    models = [model for model in models if matches(model.name)]
    page, pages = _page_of(asked, len(models), _MODELS_PER_PAGE)
    if pages == 1:
        return Paged(models, len(models), 1, 1)
    # Scores and states change between two clicks. So these pages go by name within a state, and each
    # goes on from the last model of the one before.
    models.sort(key=_place)
    start = (
        bisect_right(models, asked["after"], key=_place)
        if "after" in asked
        else (page - 1) * _MODELS_PER_PAGE
    )
    rows = models[start : start + _MODELS_PER_PAGE]
    after = _place(rows[-1]) if rows and rows[-1] is not models[-1] else None
    return Paged(rows, len(models), page, pages, after)


def _place(model: ShownModel) -> str:
    return f"{Level.CRITICAL - max(model.state.level, Level.NOTICE)}{model.name}"


def _detail(model: ShownModel, asked: Mapping[str, str], calendar: Calendar) -> Detail | None:
    key, drift = model.key, model.view.last_drift
    if asked.keys() & {"dimension", "segment"}:
        key, drift = SeriesKey(model.name, asked.get("dimension"), asked.get("segment")), None
        if key not in model.segment_keys:
            return None
    diagnosis = Diagnosis(model, key, calendar)
    return Detail(diagnosis, model.view.periods, [drift] if drift else [], asked.get("window"))


def _segments(detail: Detail, asked: Mapping[str, str]) -> Paged | None:
    if detail.key.dimension or not (detail.scored and detail.model.segment_keys):
        return None
    table = SegmentTable(detail.model, detail.scored, asked.get("find", ""), asked.get("sort", ""))
    page, pages = _page_of(asked, len(table.places), SEGMENTS_PER_PAGE)
    return Paged(
        table.rows((page - 1) * SEGMENTS_PER_PAGE, SEGMENTS_PER_PAGE), len(table.places), page, pages
    )
