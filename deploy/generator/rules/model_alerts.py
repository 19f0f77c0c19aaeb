"""Alerts about a model. None names a window, since users choose those."""

from dataclasses import replace

from deploy.generator.rules.alert import JOB, MODEL, Alert, Detail, dashboard_path, number
from deploy.generator.shared import MODEL_UID, SELECTOR, finding, selector
from r2monitor.engine.findings import Kind, Level


def _held(query: str) -> str:
    """Outlasts a restart of the daemon, which would otherwise resolve a page and send it again."""
    return SELECTOR.sub(r"last_over_time(\g<0>[5m])", query)


_ABOUT_ERRORS = {Kind.low_r2, Kind.errors_grew, Kind.worse, Kind.worse_than_mean}
_ABOUT_ERRORS |= {Kind.bias, Kind.modest_bias, Kind.segment_bias}
_PAGING = _held('r2monitor_model_info{page="true"}')
# One series a model, even while replicas disagree. The last line is for labels that name no model.
_PAGE = f"""(
  max by ({MODEL}, page) ({_PAGING})
  or on ({MODEL}) max by ({MODEL}, page) ({_held("r2monitor_model_info")})
  or max by ({JOB}) (r2monitor_build_info))"""


def _alert(
    name: str, severity: str, lasting: str, query: str, summary: str, detail: Detail | None = None
) -> Alert:
    return Alert(
        f"R2Monitor{name}",
        f'{{{{ if eq (print $labels.page) "false" }}}}info{{{{ else }}}}{severity}{{{{ end }}}}',
        lasting,
        f"({query})\n* on ({MODEL}) group_left (page) {_PAGE}",
        summary,
        dashboard_path(MODEL_UID, "job", "model"),
        detail,
    )


def _lasting(kind: Kind, by: str = MODEL) -> str:
    """A finding, held while its daemon does not answer. One that the daemon has dropped ends at once."""
    away = f"{_held(selector(kind))}\n  unless on ({JOB}, instance) r2monitor_build_info"
    return f"max by ({by}) ({selector(kind)} or ({away}))"


def _of_finding(
    name: str, kind: Kind, lasting: str, summary: str, detail: Detail | None = None, unless: str = ""
) -> Alert:
    """The daemon decides what is wrong and how badly. A rule adds only patience, and words."""
    query = (
        _lasting(kind, f"{MODEL}, step") if kind.level == Level.CRITICAL else finding(f"{MODEL}, step", kind)
    )
    query += unless and f"\nunless on ({MODEL}) {unless}"
    alert = _alert(name, kind.level.name.lower(), lasting, query, summary, detail)
    return replace(alert, names_segment=kind in _ABOUT_ERRORS)


_NAME = "Model {{ $labels.model }}"
_BIAS = (
    f'{_NAME} {{{{ if eq (print $labels.step) "coverage" }}}}misses its quantile by {number()}, being'
    f"{{{{ else }}}}predicts {number()}{{{{ end }}}}"
    " too {{ if gt $value 0.0 }}low{{ else }}high{{ end }}"
)
_TOLERANCE = Detail("r2monitor_bias_tolerance", "Its tolerance is {}.")
_RMSE = Detail("r2monitor_rmse", "Its RMSE is {} in the worst window.")
_BIASED = f"({finding(MODEL, Kind.modest_bias)} or {_lasting(Kind.bias)})"
_PREDICTIONS = f"max by ({MODEL}) (increase(r2monitor_join_predictions_total[1d]))"

# Pages wait for nothing, because the daemon has weighed the evidence already.
MODEL_ALERTS = [
    _of_finding("Bias", Kind.bias, "0s", f"{_BIAS}: a large or lasting bias.", _TOLERANCE),
    _of_finding("ModestBias", Kind.modest_bias, "1h", f"{_BIAS}.", _TOLERANCE, _lasting(Kind.bias)),
    _of_finding(
        "SegmentBias",
        Kind.segment_bias,
        "1h",
        f"{_NAME} is biased in {number()} of its segments, though not as a whole.",
        unless=_BIASED,
    ),
    _of_finding(
        "LowR2",
        Kind.low_r2,
        "0s",
        f"{_NAME} {{{{ if gt $value 1.2 }}}}makes errors {number()} times as large as usual"
        "{{ else }}has a score that is surely past its limit{{ end }}.",
        _RMSE,
    ),
    _of_finding(
        "GotWorse",
        Kind.worse,
        "0s",
        f"{_NAME} has got much worse since its last page, or has a new fault.",
        _RMSE,
    ),
    _of_finding(
        "ErrorsGrew",
        Kind.errors_grew,
        "1h",
        f"{_NAME} makes errors {number()} times as large as before.",
        _RMSE,
    ),
    _of_finding("WorseThanMean", Kind.worse_than_mean, "1h", f"{_NAME} is surely worse than the mean label."),
    _of_finding(
        "BrokenInput",
        Kind.broken_input,
        "0s",
        f"{_NAME}: the input {{{{ $labels.step }}}} looks broken, and the predictions moved with it.",
    ),
    _of_finding(
        "InputChanged", Kind.odd_input, "15m", f"{_NAME}: {{{{ $labels.step }}}} is far from its usual state."
    ),
    _of_finding(
        "WorseThanBaseline",
        Kind.worse_than_baseline,
        "1h",
        f"{_NAME} surely loses to its baseline, with {number()} times its loss.",
    ),
    _of_finding(
        "NoPredictions",
        Kind.no_predictions,
        "0s",
        f"{_NAME} has made no prediction for {{{{ humanizeDuration $value }}}}.",
        unless=f"(r2monitor_model_info unless on ({MODEL}, instance) {selector(Kind.no_predictions)})",
    ),
    _of_finding(
        "NoLabels",
        Kind.no_labels,
        "5m",
        f"{_NAME} has had no labelled pair for {{{{ humanizeDuration $value }}}}.",
        # Some replica is getting them.
        unless=f"(r2monitor_model_info unless on ({MODEL}, instance) {selector(Kind.no_labels)})",
    ),
    _of_finding(
        "LatePairs",
        Kind.late_pairs,
        "30m",
        f"{_NAME} keeps getting pairs too old to be scored: {number()} so far.",
    ),
    _of_finding(
        "NothingMatches",
        Kind.nothing_matches,
        "30m",
        f"{_NAME}: {number()} labels in a row found no prediction.",
    ),
    _of_finding(
        "IdsReused", Kind.reused_ids, "15m", f"{_NAME} has predictions ignored, as their ids are not new."
    ),
    _of_finding(
        "IdsShared", Kind.shared_ids, "15m", f"{_NAME} seems to be scored on another model's labels."
    ),
    _alert(
        "RecordsExpiring",
        "warning",
        "15m",
        f"round(max by ({MODEL}, side) (increase(r2monitor_join_expired_total[1d]))) >= 10\n"
        # Held against predictions, not matches: labels may come once a week, while records expire daily.
        f"unless max by ({MODEL}, side) (increase(r2monitor_join_expired_total[1d]))\n"
        f"  <= on ({MODEL}) group_left () 0.2 * ({_PREDICTIONS}\n"
        f"    or sum by ({JOB}) ({_PREDICTIONS}))",
        f"{{{{ if $labels.model }}}}{_NAME}: {{{{ end }}}}"
        f"{number()} {{{{ $labels.side }}}}s expired unmatched in the last day.",
    ),
]
