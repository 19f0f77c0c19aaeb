"""Made-up histories, and exactly the alerts that each must raise.

A series is written without its prefix, and its values in promtool's notation, one for each step.
A lone number is a constant. Every history starts from HEALTHY.
"""

from typing import NamedTuple


class Fires(NamedTuple):
    alert: str
    severity: str
    summary: str
    labels: dict


class Case(NamedTuple):
    series: dict
    fires: tuple = ()
    hours: float = 2
    replicas: tuple = ("a", "b")  # each exports every series that names no instance
    step: str = "5m"


def model(alert, summary, severity="warning", **labels):
    page = "false" if severity == "info" else "true"
    return Fires(alert, severity, summary, {"job": "r2monitor", "model": "eta", "page": page} | labels)


def daemon(alert, summary, severity="warning", **labels):
    return Fires(alert, severity, summary, {"job": "r2monitor"} | labels)


def of_model(**values):
    return {f'{name}{{model="eta"}}': value for name, value in values.items()}


def window(name="90m", **values):
    return {f'{metric}{{model="eta",window="{name}"}}': value for metric, value in values.items()}


def found(kind, size, step="", instance=""):
    own = f',instance="{instance}"' * bool(instance)
    return {f'finding{{model="eta",finding="{kind}",step="{step}"{own}}}': size}


def source(**values):
    return {f'{name}{{source="logs"}}': value for name, value in values.items()}


def expired(side, values, name="eta"):
    return {f'join_expired_total{{model="{name}",side="{side}"}}': values}


PAGES, REJECTED = (
    'model_info{model="eta",page="true"}',
    'records_rejected_total{source="logs",reason="bad_time"}',
)
HEALTHY = {
    **dict.fromkeys(["up", "build_info", "state_writable", "config_last_reload_successful", PAGES], 1),
    "checkpoint_failures_total": 3,  # long ago
    REJECTED: "0+1x300",
    **source(source_up=1, source_gaps_total=1, records_total="0+1000x300", source_lag_bytes=5000),
    **of_model(bias_tolerance=0.5, join_evicted_total=0, join_predictions_total="0+1000x300"),
    **expired("prediction", "0+30x300"),
    **window(window_pairs=5000, rmse=3.25),
}
SHADOW = {PAGES: None, 'model_info{model="eta",page="false"}': 1}
SILENT = {name: None for name in HEALTHY if name != "up"}

BIASED = found("bias", 2.5)
BIAS = "Model eta predicts 2.5 too low: a large or lasting bias. Its tolerance is 0.5."
LOW = found("low_r2", 3)
RMSE = " Its RMSE is 3.25 in the worst window."
LOW_R2 = "Model eta makes errors 3 times as large as usual." + RMSE
WORSE = "Model eta has got much worse since its last page, or has a new fault." + RMSE
WORST_SEGMENT = " Its worst segment is city=A&B 1: http://a/?model=eta&dimension=city&segment=A%26B+1"
NO_LABELS = model("NoLabels", "Model eta has had no labelled pair for 2h 0m 0s.")
DOWN = "No r2monitor answers in job r2monitor, so its models are unwatched."
FAILING = [
    daemon("CheckpointFailing", f"r2monitor at {one} failed to write its state.", instance=one)
    for one in "ab"
]


def restarting(series):
    """The constant series, which stop after 26 steps."""
    return {name: f"{value}x26 stale" for name, value in series.items() if isinstance(value, int | float)}


CASES = {
    "an input broke": Case(
        found("broken_input", 1, "km") | found("odd_input", 1, "city"),
        (
            model(
                "BrokenInput",
                "Model eta: the input km looks broken, and the predictions moved with it.",
                "critical",
                step="km",
            ),
            model("InputChanged", "Model eta: city is far from its usual state.", step="city"),
        ),
    ),
    "a quantile covers too little": Case(
        found("modest_bias", 0.15, "coverage"),
        (
            model(
                "ModestBias",
                "Model eta misses its quantile by 0.15, being too low. Its tolerance is 0.5.",
                step="coverage",
            ),
        ),
    ),
    "worse than its baseline": Case(
        found("worse_than_baseline", 1.5),
        (model("WorseThanBaseline", "Model eta surely loses to its baseline, with 1.5 times its loss."),),
    ),
    "no predictions": Case(
        found("no_predictions", 7200),
        (model("NoPredictions", "Model eta has made no prediction for 2h 0m 0s."),),
    ),
    "no predictions on one replica": Case(found("no_predictions", 7200, instance="a")),
    "odd ids": Case(
        found("nothing_matches", 40) | found("reused_ids", 0.9) | found("shared_ids", 0.9),
        (
            model("NothingMatches", "Model eta: 40 labels in a row found no prediction."),
            model("IdsReused", "Model eta has predictions ignored, as their ids are not new."),
            model("IdsShared", "Model eta seems to be scored on another model's labels."),
        ),
    ),
    "a healthy model": Case({}),
    "a severe bias is one page for all replicas and segments": Case(
        BIASED | found("segment_bias", 3), [model("Bias", BIAS, "critical")]
    ),
    "a bias of thousands the other way": Case(
        found("bias", -12345.6),
        [model("Bias", BIAS.replace("2.5 too low", "12346 too high"), "critical")],
    ),
    "a shadow model's bias only informs": Case(BIASED | SHADOW, [model("Bias", BIAS, "info")]),
    "replicas that disagree on page": Case(
        BIASED
        | {PAGES: None, 'model_info{model="eta",page="true",instance="a"}': 1}
        | {'model_info{model="eta",page="false",instance="b"}': 1},
        [model("Bias", BIAS, "critical")],
    ),
    "a bias page outlasts a restart": Case(
        restarting(HEALTHY | BIASED),
        [model("Bias", BIAS.removesuffix(" Its tolerance is 0.5."), "critical")],
        hours=0.5,
        step="1m",
    ),
    "a modest bias does not page": Case(
        found("modest_bias", -0.75),
        [model("ModestBias", "Model eta predicts 0.75 too high. Its tolerance is 0.5.")],
    ),
    "a modest bias for half an hour": Case(found("modest_bias", "_x18 1x6")),
    "biased segments are one warning": Case(
        found("segment_bias", 3),
        [model("SegmentBias", "Model eta is biased in 3 of its segments, though not as a whole.")],
    ),
    "an alert names the worst segment, and links to its view": Case(
        LOW
        | {'segment_rank{model="eta",dimension="city",segment="A&B 1"}': 1}
        | {'segment_rank{model="eta",dimension="city",segment="Oslo"}': 2},
        [model("LowR2", LOW_R2 + WORST_SEGMENT, "critical")],
        replicas=("a",),
    ),
    "large errors page": Case(LOW, [model("LowR2", LOW_R2, "critical")]),
    "a limit pages without a usual": Case(
        found("low_r2", 0),
        [model("LowR2", "Model eta has a score that is surely past its limit." + RMSE, "critical")],
    ),
    "a shadow model's low R² only informs": Case(LOW | SHADOW, [model("LowR2", LOW_R2, "info")]),
    "a low R² page outlasts a restart": Case(
        restarting(HEALTHY | LOW),
        [model("LowR2", LOW_R2.removesuffix(RMSE), "critical")],
        hours=0.5,
        step="1m",
    ),
    "a bias page mutes no other, and each worsening is its own": Case(
        BIASED | LOW | found("worse", 2, "bias-2") | found("worse", 3, "bias-3"),
        [
            model("Bias", BIAS, "critical"),
            model("LowR2", LOW_R2, "critical"),
            model("GotWorse", WORSE, "critical", step="bias-2"),
            model("GotWorse", WORSE, "critical", step="bias-3"),
        ],
    ),
    "errors grew": Case(
        found("errors_grew", 2),
        [model("ErrorsGrew", "Model eta makes errors 2 times as large as before." + RMSE)],
    ),
    "worse than the mean": Case(
        found("worse_than_mean", 1),
        [model("WorseThanMean", "Model eta is surely worse than the mean label.")],
    ),
    "notices alert nobody": Case(
        found("cannot_tell", 3) | found("waiting", 1) | found("segments_untested", 9)
    ),
    "labels stopped": Case(found("no_labels", 7200), [NO_LABELS]),
    "labels reach only one replica": Case(found("no_labels", 7200, instance="a")),
    "late pairs": Case(
        found("late_pairs", 250),
        [model("LatePairs", "Model eta keeps getting pairs too old to be scored: 250 so far.")],
    ),
    "one late load": Case(found("late_pairs", "_x21 250x3")),
    "predictions expire": Case(
        expired("prediction", "0 0 0 9000x30"),
        [
            model(
                "RecordsExpiring",
                "Model eta: 9000 predictions expired unmatched in the last day.",
                side="prediction",
            )
        ],
    ),
    "labels without a model expire": Case(
        expired("label", "0 0 0 9000x30", name=""),
        [
            Fires(
                "RecordsExpiring",
                "warning",
                "9000 labels expired unmatched in the last day.",
                {"job": "r2monitor", "side": "label"},
            )
        ],
    ),
    "a few labels without a model expire": Case(expired("label", "0+30x30", name="")),
    "every replica is down": Case(SILENT | {"up": 0}, [daemon("Down", DOWN, "critical")]),
    "the targets vanished": Case(
        SILENT | {"up": "1x5 stale", "build_info": "1x5 stale"}, [daemon("Down", DOWN, "critical")]
    ),
    "a job of another name is down": Case(
        {'up{job="ml"}': "1x5 0x30", 'build_info{job="ml"}': "1x5 stale"},
        [daemon("Down", DOWN.replace("job r2monitor", "job ml"), "critical", job="ml")],
    ),
    "nothing was ever scraped": Case(
        SILENT | {"up": None}, [Fires("Down", "critical", DOWN.replace(" in job r2monitor", ""), {})]
    ),
    "another exporter is down": Case({'up{job="node"}': 0}),
    "one replica of two is down": Case(
        {'up{instance="b"}': 0},
        [daemon("ReplicaDown", "r2monitor at b does not answer. Another replica does.", instance="b")],
        replicas=("a",),
    ),
    "no replica can write": Case(
        {"state_writable": 0},
        [
            daemon(
                "InputPaused",
                "r2monitor takes no records in job r2monitor, because it cannot write its state.",
                "critical",
            ),
            *FAILING,
        ],
    ),
    "one replica cannot write": Case({'state_writable{instance="b"}': 0}, FAILING[1:], replicas=("a",)),
    "checkpoints fail now and then": Case({"checkpoint_failures_total": "0+1x30"}, FAILING),
    "a reload failed": Case(
        {"config_last_reload_successful": 0},
        [
            daemon(
                "ReloadFailed",
                "r2monitor at a refused its new config, and still runs the old one.",
                instance="a",
            )
        ],
        replicas=("a",),
    ),
    "records are rejected": Case(
        {REJECTED: "0+120x30"},
        [
            daemon(
                "RecordsRejected",
                "Source logs: 12% of the last hour's records were rejected as bad_time.",
                source="logs",
                reason="bad_time",
            )
        ],
    ),
    "a source is down": Case(
        source(source_up=0), [daemon("SourceDown", "Source logs cannot be read.", source="logs")]
    ),
    "a source blinks": Case(source(source_up="1x23 0")),
    **{
        f"a source lags in {unit}": Case(
            source(**{"source_lag_bytes": None} | {f"source_lag_{unit}": lag}),
            [
                daemon(
                    "SourceLagging",
                    f"Source logs is {lag} {unit} behind, and not catching up.",
                    source="logs",
                    unit=unit,
                )
            ],
        )
        for unit, lag in {"records": 50_000, "bytes": 20_000_000}.items()
    },
    "a source catches up": Case(source(source_lag_bytes="900000000-30000000x24")),
    "a source lost records": Case(
        source(source_gaps_total="0x20 1x9"),
        [daemon("SourceGap", "Source logs lost records before they could be read.", source="logs")],
    ),
    "the join is full": Case(
        of_model(join_evicted_total="0x20 700x9"),
        [daemon("JoinFull", "The join is at join_max_size, and dropped 700 records early in the last hour.")],
    ),
}
