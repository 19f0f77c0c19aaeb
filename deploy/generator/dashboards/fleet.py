"""Every model, worst first."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink
from grafana_foundation_sdk.builders.table import Panel

from deploy.generator.dashboards.board import Scope, board, variable
from deploy.generator.dashboards.panels import State, chart, listing, number
from deploy.generator.shared import FLEET_UID, MODEL_UID, finding, silence
from r2monitor.engine.findings import Kind, Level

_BY = "job, model"
_ALL = Scope()
_WINDOWS = _ALL.narrowed('window=~"$window"')


def _each(query: str) -> str:
    return _ALL(f"max by ({_BY}) ({query})")


_MODELS = _each("r2monitor_model_info")
_SEVERE, _LOW, _SILENT = (_ALL(finding(_BY, kind)) for kind in (Kind.bias, Kind.low_r2, Kind.no_labels))
_BIASED = _each("r2monitor_bias_alarm") + " == 1"
_COLOURS = {Level.CRITICAL: "red", Level.WARNING: "orange", Level.NOTICE: "blue"}
_R2 = _WINDOWS(f"min by ({_BY}) (r2monitor_r2)")
_PAIR_RATE = _each("rate(r2monitor_pairs_total[$__rate_interval])")
_STATES = [
    *(
        State(
            "Severe bias" if kind == Kind.bias else kind.title, _COLOURS[kind.level], _ALL(finding(_BY, kind))
        )
        for kind in Kind
        if kind.level and kind != Kind.worse
    ),
    State("OK", "green", _MODELS),
]


def _models() -> Panel:
    link = (
        f"/d/{MODEL_UID}?var-model=${{__data.fields.model:percentencode}}"
        "&var-job=${__data.fields.job:percentencode}&${datasource:queryparam}&${__url_time_range}"
    )
    return listing(
        "Models, worst first",
        "By state. Scores are the worst among the chosen windows. Click a row to open its model.",
        _BY,
        _STATES,
        {
            "R²": _R2,
            "min_r2": _each("r2monitor_r2_threshold"),
            "Explained variance": _WINDOWS(f"min by ({_BY}) (r2monitor_explained_variance)"),
            "RMSE": _WINDOWS(f"max by ({_BY}) (r2monitor_rmse)"),
            "RMSE over usual": _each("r2monitor_error_ratio"),
            "Bias": _each("r2monitor_bias_estimate"),
            "Tolerance": _each("r2monitor_bias_tolerance"),
            "Minutes since a pair": _ALL(f"round({silence(_BY)} / 60)"),
        },
        height=12,
    ).data_links([DashboardLink("Open this model").url(link)])


def dashboard() -> Dashboard:
    fleet = (
        board(FLEET_UID, "Fleet", "Every model, worst first.")
        .with_variable(variable("window", _ALL("r2monitor_rmse"), several=True))
        .with_panel(number("Models", "Models that are listed or have sent records.", f"count({_MODELS})"))
    )
    for title, description, holds in [
        ("Severe bias", "Models with a bias that is large or lasting.", _SEVERE),
        ("Any bias", "Models whose bias alarm is on.", _BIASED),
        ("Low R²", "Models whose R² alarm pages.", _LOW),
        ("No labels", "Models without a pair for longer than expect_labels_every.", _SILENT),
    ]:
        # Zero only while some daemon answers: an outage must not look healthy.
        query = f"count({holds}) or 0 * count({_MODELS})"
        fleet.with_panel(number(title, description, query, bad_from=1))
    relative_bias = _each("abs(r2monitor_bias_estimate) / (r2monitor_bias_tolerance > 0)")
    return (
        fleet.with_panel(number("Pairs", "Pairs a second, over all models.", f"sum({_PAIR_RATE})", "cps"))
        .with_panel(_models())
        .with_panel(chart("Lowest R²", "The ten lowest at each time.", {"{{model}}": f"bottomk(10, {_R2})"}))
        .with_panel(
            chart(
                "Errors against the usual",
                "The ten largest at each time: the RMSE that the R² alarm sees, over the usual.",
                {"{{model}}": f"topk(10, {_each('r2monitor_error_ratio')})"},
            )
        )
        .with_panel(
            chart(
                "Largest bias, in tolerances",
                "The ten largest at each time. Above 1, a bias is beyond its model's tolerance.",
                {"{{model}}": f"topk(10, {relative_bias})"},
            )
        )
    )
