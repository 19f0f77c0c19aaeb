"""Every metric's name, type, labels and meaning. docs/metrics.md is held to this."""

from typing import Literal, NamedTuple


class Family(NamedTuple):
    name: str  # without the prefix
    labels: tuple[str, ...]
    help: str
    type: Literal["gauge", "counter", "histogram"] = "gauge"


PREFIX = "r2monitor_"

_WINDOW = {
    "window_pairs": "Pairs in the window.",
    "r2": "1 - RSS/TSS. Negative when the model is worse than the label's mean.",
    "r2_lower": "Lower end of a 95% interval on R².",
    "r2_upper": "Upper end of a 95% interval on R².",
    "explained_variance": "1 - Var(residual)/Var(label).",
    "residual_mean": "Mean of label - prediction. Positive when the model predicts too low.",
    "rmse": "Root mean squared residual.",
    "mae": "Mean absolute residual.",
    "wape": "Sum of absolute residuals over sum of absolute labels.",
    "tss": "Sum of squares of the labels about their mean.",
    "rss": "Sum of squared residuals.",
    "ess": "Sum of squares of the predictions about the labels' mean.",
    "correlation": "Pearson's r of label and prediction.",
    "calibration_slope": "Cov(label, prediction)/Var(prediction). 1 when predictions have the right scale.",
    "label_mean": "Mean label.",
    "label_variance": "Variance of the label.",
    "prediction_mean": "Mean prediction.",
    "prediction_variance": "Variance of the prediction.",
    "residual_variance": "Variance of the residual.",
    "prediction_residual_covariance": "Covariance of prediction and residual.",
    "quantile_coverage": "For a quantile forecast, the share of labels at or below the prediction.",
    "pinball_loss": "For a quantile forecast, its mean pinball loss.",
}
_INPUT = {
    "input_mean": "The mean of an input's numbers, over all predictions, by their own time.",
    "input_missing_ratio": "The share of predictions whose input is missing or unusable.",
    "input_drift": "Jensen-Shannon distance of an input from its usual distribution, 0 to 1.",
    "input_explained_error": "The share of the residual's variance that an input explains, beyond chance.",
    "input_error_share": "The same, counting too the values for which errors are larger both ways.",
}
_SKILL = {
    "skill": "1 - RSS over the baseline's RSS, on the labels that both predicted.",
    "skill_lower": "Lower end of a 95% interval on the skill.",
    "skill_upper": "Upper end of a 95% interval on the skill.",
    "skill_pairs": "Labels in the window that both the model and its baseline predicted.",
}
_ALARM = {
    "bias_alarm": "1 while the residual mean is surely beyond the tolerance.",
    "bias_severity": "0 quiet, 1 in alarm, 2 worth a page because the bias is large or lasting.",
    "bias_alarm_ready": "0 while the alarm has too little history to fire, or its stream is silent.",
    "bias_estimate": "The residual mean that the alarm sees, in the label's units.",
    "bias_tolerance": "The bias that the alarm allows, in the label's units.",
    "bias_detectable": "The smallest bias that could fire the alarm now, in the label's units.",
}
SEGMENT_SCORES = ("window_pairs", "r2", "explained_variance", "residual_mean", "rmse")
SEGMENT_ALARMS = ("bias_alarm", "bias_alarm_ready")
WINDOW_SCORES, MODEL_ALARMS = tuple(_WINDOW), tuple(_ALARM)

_MODEL, _SEGMENT, _SIDE, _SOURCE = (
    ("model",),
    ("model", "dimension", "segment"),
    ("model", "side"),
    ("source",),
)

_ALL = [
    *(Family(name, ("model", "window"), text) for name, text in _WINDOW.items()),
    Family(
        "r2_loss", ("model", "window", "cause"), "Why R² is below 1: bias, scale and noise add up to 1 - R²."
    ),
    *(Family(name, _MODEL, text) for name, text in _ALARM.items()),
    *(Family(f"segment_{name}", (*_SEGMENT, "window"), _WINDOW[name]) for name in SEGMENT_SCORES),
    *(Family(f"segment_{name}", _SEGMENT, _ALARM[name]) for name in SEGMENT_ALARMS),
    Family(
        "segment_rank",
        _SEGMENT,
        "1 for the model's worst segment. Only for the 20 worst of those in trouble.",
    ),
    Family("segment_error_growth", _SEGMENT, "How many times its earlier MAE a ranked segment surely has."),
    Family("r2_within", ("model", "dimension", "window"), "1 - RSS over the sum of each segment's own TSS."),
    *(Family(name, ("model", "baseline", "window"), text) for name, text in _SKILL.items()),
    *(Family(name, ("model", "input", "window"), text) for name, text in _INPUT.items()),
    Family("input_alarm", ("model", "input"), "1 while the input looks broken."),
    Family("input_alarm_ready", ("model", "input"), "0 while the input's usual state is not known."),
    Family("predictions_total", _MODEL, "Predictions as they are made, labelled or not.", "counter"),
    Family("last_prediction_timestamp_seconds", _MODEL, "When the latest prediction arrived, in wall time."),
    Family("bias_peak", _MODEL, "The largest bias of the episode under way."),
    Family(
        "r2_alarm",
        _MODEL,
        "1 while errors are surely far above the usual, or a score is surely past its limit.",
    ),
    Family("r2_severity", _MODEL, "0 quiet, 1 in alarm, 2 worth a page."),
    Family(
        "r2_alarm_ready",
        _MODEL,
        "0 while the usual size of the errors is not known, or the stream is silent.",
    ),
    Family("error_ratio", _MODEL, "The RMSE that the R² alarm sees, over the usual."),
    Family(
        "finding", ("model", "finding", "step"), "Something that is wrong with the model now, and its size."
    ),
    Family("drift_events_total", _MODEL, "Changes in the size of the errors.", "counter"),
    Family("last_drift_timestamp_seconds", _MODEL, "When the latest change was found, in the data's time."),
    Family(
        "last_drift_ratio", _MODEL, "RMSE after the latest change over RMSE before. Above 1 if errors grew."
    ),
    Family("r2_threshold", _MODEL, "The setting min_r2."),
    Family(
        "expected_label_interval_seconds",
        _MODEL,
        "The setting expect_labels_every, or what the stream's cadence gives.",
    ),
    Family("model_info", ("model", "page"), "Always 1. Carries the setting page."),
    Family(
        "model_first_seen_timestamp_seconds", _MODEL, "When the model was first listed or named by a record."
    ),
    Family("pairs_total", _MODEL, "Pairs, late ones included.", "counter"),
    Family("late_pairs_total", _MODEL, "Pairs too old for any window or alarm.", "counter"),
    Family("last_pair_timestamp_seconds", _MODEL, "When the latest pair arrived, in wall time."),
    Family("clock_timestamp_seconds", _MODEL, "Where the model's windows end, in the data's time."),
    Family(
        "segment_overflow_pairs_total", ("model", "dimension"), "Pairs that fell into __other__.", "counter"
    ),
    Family(
        "models_evicted_total",
        (),
        "Idle names with few pairs that were dropped, to keep within max_models.",
        "counter",
    ),
    Family("join_waiting", _SIDE, "Records that wait for their other half."),
    Family("join_expired_total", _SIDE, "Records whose other half never came.", "counter"),
    Family(
        "join_evicted_total",
        _MODEL,
        "Expired records that went early, to keep within join_max_size.",
        "counter",
    ),
    Family("join_duplicates_total", _SIDE, "Repeats of a prediction or a label.", "counter"),
    Family("join_conflicts_total", _MODEL, "Repeats with another value.", "counter"),
    Family("join_predictions_total", _MODEL, "Predictions that entered the join, repeats apart.", "counter"),
    Family("join_matched_total", _MODEL, "Predictions that got a label.", "counter"),
    Family("label_coverage_ratio", _MODEL, "The share of all predictions in the join that got a label."),
    Family("label_delay_seconds", _MODEL, "A joined label's time less its prediction's.", "histogram"),
    Family("join_size_bytes", (), "The join's estimated size, which join_max_size limits."),
    Family(
        "join_forgotten_total", (), "Matched records that were forgotten early, for want of room.", "counter"
    ),
    Family("join_damaged_total", (), "The join's records that the disk lost or changed.", "counter"),
    Family("records_total", _SOURCE, "Records read, rejected ones included.", "counter"),
    Family("records_rejected_total", ("source", "reason"), "Records that could not be used.", "counter"),
    Family(
        "messages_skipped_total",
        ("source", "reason"),
        "Messages that hold no record, such as tombstones, and rows that another file already had.",
        "counter",
    ),
    Family("source_up", _SOURCE, "1 while the source can be read."),
    Family("source_lag_bytes", _SOURCE, "Bytes of files not read yet."),
    Family("source_lag_records", _SOURCE, "Records in the broker not read yet."),
    Family(
        "source_gaps_total", _SOURCE, "Times that records were gone before they could be read.", "counter"
    ),
    Family("http_refused_total", ("code",), "Writes turned away whole, by HTTP status.", "counter"),
    Family(
        "last_checkpoint_timestamp_seconds",
        (),
        "When the latest checkpoint was written. Idle daemons write none.",
    ),
    Family("checkpoint_duration_seconds", (), "How long the latest checkpoint took."),
    Family("checkpoint_failures_total", (), "Failed writes of a checkpoint or of the journal.", "counter"),
    Family("state_writable", (), "0 while input is paused because the state cannot be written."),
    Family("state_size_bytes", (), "The size of the state folder."),
    Family("config_last_reload_successful", (), "0 if the latest SIGHUP found the config invalid."),
    Family("build_info", ("version",), "Always 1. Carries the version."),
]
FAMILIES = {family.name: family for family in _ALL}
