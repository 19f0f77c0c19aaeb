"""One model: how good it is, why it is not better, and where."""

from grafana_foundation_sdk.builders import common, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard, Row
from grafana_foundation_sdk.models.common import StackingMode

from deploy.generator.dashboards.board import DATASOURCE, Scope, board, variable
from deploy.generator.dashboards.panels import State, chart, listing, number, override
from deploy.generator.shared import MODEL_UID, silence

# Grafana does not escape quotes in a variable for PromQL. In a raw string only a backtick is special,
# and the list of models leaves out names that have one.
_CHOICES = Scope()('r2monitor_model_info{model!~".*`.*"}')
_MODEL = Scope().narrowed("model=`${model:raw}`")
_WINDOW = _MODEL.narrowed('window="$window"')
_ALARM_STATES = {
    -1: ("Cannot tell yet", "blue"),
    0: ("Quiet", "green"),
    1: ("In alarm", "orange"),
    2: ("Severe", "red"),
}


def _score(name: str) -> str:
    return _WINDOW(f"avg(r2monitor_{name})")  # replicas agree, so their mean is either one


def _own(name: str) -> str:
    return _MODEL(f"avg(r2monitor_{name})")


def _rate(name: str, by: str = "model") -> str:
    return _MODEL(f"max by ({by}) (rate(r2monitor_{name}[$__rate_interval]))")


def _coloured(panel: timeseries.Panel, colours: dict[str, str], dashed: bool = False) -> timeseries.Panel:
    style = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}} if dashed else {}
    for line, colour in colours.items():
        override(panel, line, {"color": {"mode": "fixed", "fixedColor": colour}, **style})
    return panel


def _alarm_periods(alarm: str, title: str, severity: int) -> AnnotationQuery:
    name, colour = _ALARM_STATES[severity]
    return (
        AnnotationQuery()
        .name(f"{title}: {name.lower()}")
        .title_format(f"{title} alarm at severity {severity}")
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color(colour)
        .expr(_MODEL(f"max(r2monitor_{alarm}_severity) == {severity}"))
    )


def _now() -> list[stat.Panel]:
    bias, r2 = (
        _MODEL(f"max(r2monitor_{name}_severity) > 0 or max(r2monitor_{name}_alarm_ready) - 1")
        for name in ("bias", "r2")
    )
    return [
        number("Bias alarm", "A severe bias is large or lasting, and pages.", bias, states=_ALARM_STATES),
        number(
            "R² alarm", "Errors far above the usual, or a score past its limit.", r2, states=_ALARM_STATES
        ),
        number("R²", "Below 0, the label's mean would predict better.", _score("r2")),
        number("Residual mean", "Positive when the model predicts too low.", _score("residual_mean")),
        number("RMSE", "In the label's units.", _score("rmse")),
        number("Since last pair", "Time since a pair last arrived.", _MODEL(silence("model")), "s"),
    ]


def _r2() -> timeseries.Panel:
    panel = chart(
        "R² and explained variance",
        "The dashed blue lines are a 95% interval on R². A gap between the two lines is bias.",
        {
            "R²": _score("r2"),
            "Upper": _score("r2_upper"),
            "Lower": _score("r2_lower"),
            "Explained variance": _score("explained_variance"),
            "min_r2": _own("r2_threshold"),
        },
    )
    _coloured(panel, {"R²": "blue", "Explained variance": "green"})
    return _coloured(panel, {"Upper": "light-blue", "Lower": "light-blue", "min_r2": "red"}, dashed=True)


def _quality() -> list[timeseries.Panel]:
    bias = chart(
        "Residual mean",
        "Label less prediction, in the label's units. Shaded while the bias alarm is on.",
        {
            "Residual mean": _score("residual_mean"),
            "Seen by the alarm": _own("bias_estimate"),
            "Peak of this alarm": _own("bias_peak"),
            "+ tolerance": _own("bias_tolerance"),
            "- tolerance": "-" + _own("bias_tolerance"),
        },
    ).axis_centered_zero(True)
    loss = chart(
        "Why R² is below 1",
        "The parts add up to 1 - R². One fault can raise several: the status page says which repair works.",
        {"{{cause}}": _WINDOW("avg by (cause) (r2monitor_r2_loss)")},
    )
    loss.stacking(common.StackingConfig().mode(StackingMode.NORMAL)).fill_opacity(60).min(0)
    return [
        _r2(),
        _coloured(bias, {"+ tolerance": "red", "- tolerance": "red"}, dashed=True),
        _coloured(loss, {"bias": "red", "scale": "orange", "noise": "blue"}),
        chart(
            "Errors and spread",
            "In the label's units. R² also falls when labels vary less and errors stay the same.",
            {
                "RMSE": _score("rmse"),
                "MAE": _score("mae"),
                "Standard deviation of labels": f"sqrt({_score('label_variance')})",
            },
        ).min(0),
        chart(
            "Mean label and prediction",
            "Which one moved: the world, or the model?",
            {"Label": _score("label_mean"), "Prediction": _score("prediction_mean")},
        ),
        chart(
            "Ratios",
            "A correlation that falls cannot be mended in the output. A slope that moves alone is a scale.",
            {
                "Correlation": _score("correlation"),
                "Calibration slope": _score("calibration_slope"),
                "RMSE over the usual": _own("error_ratio"),
                "WAPE": _score("wape"),
            },
        ),
    ]


def _segments() -> table.Panel:
    def score(name: str) -> str:
        return _WINDOW(f"avg by (dimension, segment) (r2monitor_segment_{name})")

    alarm = _MODEL("max by (dimension, segment) (r2monitor_segment_bias_alarm)")
    ready = _MODEL("max by (dimension, segment) (r2monitor_segment_bias_alarm_ready)")
    rank = _MODEL("min by (dimension, segment) (r2monitor_segment_rank)")
    growth = _MODEL("max by (dimension, segment) (r2monitor_segment_error_growth)")
    worst = f"({rank}\nor bottomk(20, {score('r2')} and {score('window_pairs')} >= 30))"
    scores = {"R²": "r2", "Residual mean": "residual_mean", "RMSE": "rmse", "Pairs": "window_pairs"}
    return listing(
        "Worst segments",
        "Those in trouble, ranked as on the status page, and the 20 lowest in R² of those with 30 pairs.",
        "dimension, segment",
        [
            State("In trouble", "orange", f"({rank} or {alarm} == 1)\nand {worst}"),
            State("Cannot tell yet", "blue", f"{ready} == 0\nand {worst}"),
            State("No alarm", "green", worst),
        ],
        {"Rank": rank, "Errors grew": growth, "Bias alarm": f"{alarm}\nand {worst}"}
        | {title: f"{score(name)}\nand {worst}" for title, name in scores.items()},
        height=9,
    )


def _labels() -> list[timeseries.Panel]:
    delays = _rate("label_delay_seconds_bucket", "le")
    return [
        chart(
            "Label delay",
            "From a prediction to its label. Empty for records that hold both.",
            {f"p{share}": f"histogram_quantile({share / 100}, {delays})" for share in (50, 90, 99)},
            "s",
        ),
        chart(
            "Label coverage",
            "The share of all predictions so far that got a label. Scores describe only those.",
            {"Coverage": _own("label_coverage_ratio")},
            "percentunit",
        )
        .min(0)
        .max(1),
        chart(
            "Flow",
            "Late pairs and expired records are not scored.",
            {
                "Predictions": _rate("predictions_total"),
                "Pairs": _rate("pairs_total"),
                "Late pairs": _rate("late_pairs_total"),
                "Expired {{side}}s": _rate("join_expired_total", "side"),
                "Repeated {{side}}s": _rate("join_duplicates_total", "side"),
            },
            "cps",
        ),
        chart(
            "Waiting in the join",
            "Records whose other half has not come yet.",
            {"{{side}}s": _MODEL("max by (side) (r2monitor_join_waiting)")},
            "short",
        ),
    ]


def _inputs() -> list[timeseries.Panel]:
    def by_input(name: str) -> dict[str, str]:
        return {"{{input}}": _WINDOW(f"avg by (input) (r2monitor_input_{name})")}

    alarms = {"{{input}}": _MODEL("max by (input) (r2monitor_input_alarm)")}
    return [
        chart("Inputs in alarm", "1 while an input looks broken. The status page says how.", alarms).min(0),
        chart(
            "Missing values",
            "Of all predictions, by their own time.",
            by_input("missing_ratio"),
            "percentunit",
        ).min(0),
        chart("Drift", "From the usual distribution, 0 to 1. Seasons move it too.", by_input("drift")).min(0),
        chart(
            "Errors explained",
            "The share of the residual's variance that each input accounts for.",
            by_input("error_share"),
            "percentunit",
        ).min(0),
    ]


def _alternatives() -> list[timeseries.Panel]:
    skill = chart(
        "Skill against the baseline",
        "The share of its baseline's squared error that it avoids, with a 95% interval. Needs `baseline`.",
        {"Skill": _score("skill"), "Upper": _score("skill_upper"), "Lower": _score("skill_lower")},
        "percentunit",
    )
    within = {
        "Within {{dimension}}": _WINDOW("avg by (dimension) (r2monitor_r2_within)"),
        "Pooled": _score("r2"),
    }
    return [
        _coloured(
            _coloured(skill, {"Skill": "blue"}), {"Upper": "light-blue", "Lower": "light-blue"}, dashed=True
        ),
        chart(
            "R² within segments",
            "Against each segment's own mean. Pooled R² also credits their differences.",
            within,
        ),
        chart(
            "Quantile coverage",
            "Labels at or below the prediction. Needs `quantile`.",
            {"Coverage": _score("quantile_coverage")},
            "percentunit",
        ),
        chart(
            "Pinball loss", "In the label's units. Needs `quantile`.", {"Loss": _score("pinball_loss")}
        ).min(0),
    ]


def dashboard() -> Dashboard:
    model = (
        board(MODEL_UID, "Model", "One model: how good it is, why it is not better, and where.")
        .with_variable(variable("model", _CHOICES, several=False))
        # Only windows that hold pairs, so that daily data does not open on an empty one.
        .with_variable(variable("window", _MODEL("r2monitor_rmse"), several=False))
    )
    for alarm, title in (("bias", "Bias"), ("r2", "R²")):
        for severity in (1, 2):
            model.annotation(_alarm_periods(alarm, title, severity))
    for panel in (*_now(), *_quality(), _segments()):
        model.with_panel(panel)
    model.with_row(Row("Inputs"))
    for panel in _inputs():
        model.with_panel(panel.span(6))
    # Folded, so that the dashboard fits two screens.
    for title, panels in (
        ("Labels", _labels()),
        ("Baseline, segments' means and quantiles", _alternatives()),
    ):
        row = Row(title).collapsed(True)
        for panel in panels:
            row.with_panel(panel.span(6))
        model.with_row(row)
    return model
