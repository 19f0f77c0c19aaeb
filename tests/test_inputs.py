"""Predictions as they are made, and their inputs."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.spatial.distance import jensenshannon

import r2monitor
from r2monitor.apps.spark.settings import check_settings
from r2monitor.config.load import parse_config
from r2monitor.core.errors import UserError
from r2monitor.views.page.status import status_page
from r2monitor.views.page.status_json import status_json
from tests.support.live import command
from tests.support.offline import START

DAY = 86_400
CONFIG = "defaults: {windows: [1h, 30d], inputs: [distance, city, stops]}"


def trips(count, seed=0, end=START, every=60):
    """The model knows the distance. It does not know that Oslo is slow."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "id": [f"{seed}-{n}" for n in range(count)],
            "time": end - every * np.arange(count)[::-1],
            "distance": rng.lognormal(2, 0.5, count).round(2),
            "city": rng.choice(["Oslo", "Bergen", "Tromsø"], count),
            "stops": rng.poisson(2, count),
        }
    )
    return rows.assign(
        prediction=3 * rows.distance,
        label=3 * rows.distance + 2 * (rows.city == "Oslo") + rng.normal(0, 1, count),
    )


def records(rows):
    return json.loads(rows.to_json(orient="records"))


def findings(daemon):
    return {
        one["finding"]: one for one in json.loads(status_json(daemon.view(), {}))["models"][0]["findings"]
    }


def learned(offline, config=CONFIG):
    daemon = offline(config)
    daemon.post(records(trips(6000, end=START - DAY).drop(columns="label")))
    return daemon


FAULTS = {
    "missing": (
        "distance",
        lambda rows: rows.distance.mask(rows.index % 10 < 3),
        "30% missing, usually none",
    ),
    "text": ("distance", lambda rows: "12 km", "all missing, usually none"),
    "stuck": ("stops", lambda rows: 0, "stuck at 0"),
    "stuck category": ("city", lambda rows: "Oslo", "stuck at 'Oslo'"),
    "seconds": ("distance", lambda rows: rows.distance * 60, r"about (5[5-9]|6[0-5]) times its usual size"),
    "kilometres": ("distance", lambda rows: rows.distance * 1.609, r"about 1\.6 times its usual size"),
    "new": ("city", lambda rows: rows.city.replace("Oslo", "oslo"), "a new category, 'oslo'"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_break_is_named_before_any_label_and_clears(offline, caplog, fault):
    daemon, (name, broken, words), rows = learned(offline), FAULTS[fault], trips(600, 1, START - DAY // 2)
    assert not any(daemon.metrics().by("input", "input_alarm").values())
    reply = daemon.post(records(rows.assign(**{name: broken(rows)}).drop(columns="label")))
    daemon.restart()
    assert not reply["rejected"] and re.match(f"{name}: {words}", findings(daemon)["odd_input"]["text"])
    assert [one for one, on in daemon.metrics().by("input", "input_alarm").items() if on] == [name]
    assert re.search(f"input alarm fired .*{name}: {words}", caplog.text)
    daemon.post(records(trips(1000, 2, every=30).drop(columns="label")))
    assert "odd_input" not in findings(daemon)


def test_it_pages_when_the_predictions_move_with_it(offline):
    daemon, rows = learned(offline), trips(600, 1)
    daemon.post(
        records(
            rows.assign(distance=rows.distance * 1.609, prediction=rows.prediction * 1.609).drop(
                columns="label"
            )
        )
    )
    assert findings(daemon)["broken_input"]["level"] == "critical"
    assert daemon.metrics()("finding", finding="broken_input", step="distance") == 1
    assert b"about 1.6 times its usual size" in status_page(daemon.view(), {})


def test_a_lasting_harmless_change_becomes_the_usual():
    rows = trips(30_000)
    report = r2monitor.backtest(
        rows.assign(stops=rows.stops + 100 * (rows.index > 10_000)), inputs=["stops"]
    ).to_dict()
    [alarm] = [one for one in report["alarms"] if one["kind"] == "input"]
    assert (alarm["input"], alarm["reason"], alarm["paged"]) == ("stops", "range", False)
    assert (pd.Timestamp(alarm["end"]) - pd.Timestamp(alarm["began"])).days == 7


def test_a_backfill_of_another_season_is_no_alarm(offline):
    daemon, rows = learned(offline), trips(2000, 1, START - 200 * DAY)
    daemon.wait("1s")
    daemon.post(records(rows.assign(distance=rows.distance * 3).drop(columns="label")))
    assert not any(daemon.metrics().by("input", "input_alarm").values())


def test_an_input_that_went_missing_for_good_may_return_in_other_units():
    rows = trips(40_000)
    distance = rows.distance.mask(rows.index > 10_000).mask(rows.index > 30_000, rows.distance * 60)
    alarms = r2monitor.backtest(rows.assign(distance=distance), inputs=["distance"]).to_dict()["alarms"]
    assert [one["reason"] for one in alarms if one["kind"] == "input"] == ["missing", "range"]


def test_the_weekday_and_a_mostly_zero_amount_are_no_alarm():
    rows, rng = trips(150_000, every=17).drop(columns=["label", "id"]), np.random.default_rng(1)
    day = pd.to_datetime(rows.time, unit="s").dt
    inputs = {"name": day.day_name(), "number": day.day_of_week, "weekend": day.day_of_week > 4}
    inputs["refund"] = rng.lognormal(5, 1, len(rows)) * (rng.random(len(rows)) < 0.03)
    rows = rows.assign(**inputs, prediction=rows.prediction + 10 * inputs["weekend"])
    alarms = r2monitor.backtest(rows, inputs=list(inputs)).to_dict()["alarms"]
    assert [(one["input"], one["paged"]) for one in alarms] == [("prediction", False)]  # the first weekend


def test_names_are_withdrawn_once_an_input_shows_itself_to_be_ids(offline):
    daemon, rows = offline("defaults: {inputs: [who]}"), trips(20_000)
    for part in np.array_split(rows.index, 40):
        daemon.post(records(rows.loc[part].assign(who=[f"Patient {n // 24}" for n in part])))
        daemon.core.flush()
    assert b"Patient" not in status_page(daemon.view(), {"model": "default", "window": "30d"})


def test_an_input_that_is_added_later_is_not_missing_from_the_predictions_that_wait(offline):
    daemon, rows = offline("defaults: {windows: [30d]}"), trips(400)
    daemon.post(records(rows[:200].drop(columns="label")))
    daemon.reconfigure("defaults: {windows: [30d], inputs: [stops]}")
    daemon.post(records(rows[200:].drop(columns="label")) + records(rows[["id", "label"]]))
    [scores] = daemon.view().snapshot.inputs
    assert sum(one.pairs for one in scores.error_bins(scores.keys.index(("default", "stops")))) == 200


def test_one_prediction_a_day_is_watched_too():
    rows = trips(300, every=DAY).drop(columns=["label", "id"])
    report = r2monitor.backtest(
        rows.assign(stops=rows.stops.mask(rows.index >= 250)), inputs=["stops"]
    ).to_dict()
    [alarm] = report["alarms"]
    assert alarm["reason"] == "missing" and pd.Timestamp(alarm["start"]).timestamp() <= rows.time[250 + 21]


def test_at_high_volume_a_short_burst_is_no_alarm():
    rows = trips(100_000, every=0.01)
    burst = rows.city.mask(rows.index.to_series().between(90_000, 91_000), "Oslo")
    assert not r2monitor.backtest(rows.assign(city=burst).drop(columns="label"), inputs=["city"]).to_dict()[
        "alarms"
    ]


@pytest.mark.parametrize("seed", range(4))
def test_values_agree_with_pandas_for_any_batching_and_across_restarts(offline, seed):
    rng, rows = np.random.default_rng(seed), trips(3000, every=10)
    rows["distance"] = rows.distance.mask(rng.random(len(rows)) < 0.1)
    rows["stops"] = rows.stops.clip(0, 2)
    halves = records(rows.drop(columns="label")), records(rows[["id", "time", "label"]])
    stream, daemon, whole = (
        [one for pair in zip(*halves, strict=True) for one in pair],
        offline(CONFIG),
        offline(CONFIG),
    )
    for part in np.split(np.array(stream), np.sort(rng.integers(len(stream), size=25))):
        daemon.post(part.tolist() * int(rng.integers(1, 3)))  # repeats count once
        daemon.core.flush()
        if rng.random() < 0.3:
            daemon.restart(crash=rng.random() < 0.5)
    whole.post(stream)
    get, hour = daemon.metrics(), rows[rows.time // 60 > START // 60 - 60]
    assert get("predictions_total") == len(rows)
    for window, own in (("1h", hour), ("30d", rows)):
        numbers = own[["distance", "stops", "prediction"]]
        assert get.by("input", "input_mean", window=window) == approx(numbers.mean().to_dict(), rel=1e-9)
        missing = own[[*numbers, "city"]].isna().mean().to_dict()
        assert get.by("input", "input_missing_ratio", window=window) == approx(missing, rel=1e-9)
    residual = rows.label - rows.prediction
    for name in ("city", "stops"):
        groups, tss = residual.groupby(rows[name]), residual.var(ddof=0) * len(rows)
        ess = ((groups.transform("mean") - residual.mean()) ** 2).sum()
        chance = (groups.ngroups - 1) * (tss - ess) / (len(rows) - groups.ngroups)
        assert get("input_explained_error", input=name, window="30d") == approx(
            max(ess - chance, 0) / tss, abs=1e-9
        )
    recent = rows[rows.time // 300 > START // 300 - 12]
    shares = (one.city.value_counts().sort_index() for one in (rows, recent))
    assert get("input_drift", input="city", window="1h") == approx(jensenshannon(*shares, base=2))
    for name in ("input_drift", "input_explained_error"):
        for window in ("1h", "30d"):
            assert get.by("input", name, window=window) == approx(
                whole.metrics().by("input", name, window=window)
            )


@pytest.mark.parametrize("fault", [lambda values: values * 60, lambda values: values * np.nan])
def test_a_partly_broken_input_is_named_as_the_cause_of_the_errors(fault):
    rows = trips(4000)
    seen = rows.distance.mask(rows.index % 10 < 3, fault(rows.distance))
    report = r2monitor.backtest(
        rows.assign(distance=seen, prediction=3 * seen.fillna(8)), inputs=["city", "distance", "stops"]
    )
    assert report.to_dict()["models"][0]["input_at_fault"].startswith("Of its inputs, distance tells most")
    assert "Errors by <bdi>distance" in report.to_html() and "Calibration" in report.to_html()


def test_a_fault_is_dated_by_its_predictions_too():
    rows = trips(6000, every=3600)
    made = rows.assign(prediction=rows.prediction + 9 * (rows.index >= 5000)).drop(columns="label")
    report = r2monitor.backtest(made, rows[["id", "label"]].assign(time=rows.time + 30 * DAY)).to_dict()
    alarm = [one for one in report["alarms"] if one["kind"] == "bias"][-1]
    assert pd.Timestamp(alarm["predictions_began"]).timestamp() == approx(rows.time[5000], abs=3 * DAY)
    assert "by the predictions' time" in report["models"][0]["findings"][0]["text"]


@pytest.mark.parametrize("people", [30, 100_000])
def test_addresses_are_never_shown_or_stored(offline, people):
    daemon, rng, rows = offline("defaults: {inputs: [who]}"), np.random.default_rng(0), trips(7000)
    who = pd.Series([f"person{n}@example.com" for n in rng.integers(people, size=len(rows))])
    daemon.post(records(rows.assign(who=who.mask(rows.index > 6000, "person1@example.com"))))
    daemon.post(records(trips(50, 1).assign(who=who).drop(columns="label")))
    daemon.restart()
    assert "stuck at one value" in findings(daemon)["odd_input"]["text"]
    stored = b"".join(path.read_bytes() for path in daemon.folder.iterdir())
    assert b"person" not in status_page(daemon.view(), {}) + stored + daemon.metrics().text.encode()


def test_no_value_of_an_input_rejects_a_record(offline):
    daemon = offline(CONFIG)
    odd = [None, "", "n/a", "x" * 5000, [1], {"a": 1}, 1e300, 10**400, True, "\ud800", "7"]
    assert daemon.post([{"prediction": 1, "label": 1, "distance": one} for one in odd])["accepted"] == len(
        odd
    )
    assert (
        daemon.post(b"prediction;label;distance;city\n1,5;2,5;3,5;a,b\n1;1;\xff;\n", csv=True)["accepted"]
        == 2
    )
    daemon.post([{"prediction": 1, "distance": 1}] * 187)
    assert daemon.metrics()("input_mean", input="distance", window="1h") == approx((1 + 7 + 3.5 + 187) / 190)


def test_predictions_that_stop_are_a_finding(offline):
    daemon = offline("models: {eta: {expect_predictions_every: 10m}}")
    daemon.post([{"model": "eta", "id": 1, "prediction": 1}])
    daemon.wait("9m")
    daemon.post([{"model": "eta", "id": 1, "label": 1}])
    assert "no_predictions" not in findings(daemon)
    daemon.wait("2m")
    assert findings(daemon)["no_predictions"]["text"].startswith("No prediction for 11 min")
    assert daemon.metrics()("last_prediction_timestamp_seconds") == START


def test_an_input_that_never_comes_is_not_called_ok(offline):
    daemon = learned(offline, "defaults: {inputs: [distnace]}")
    assert "distnace" in findings(daemon)["inputs_untested"]["text"]
    assert daemon.metrics().by("input", "input_alarm_ready") == {"prediction": 1, "distnace": 0}


def test_a_reset_or_a_new_list_of_inputs_starts_afresh(offline):
    daemon = learned(offline)
    daemon.reconfigure("defaults: {inputs: [city, id]}")
    assert daemon.metrics().by("input", "input_alarm_ready") == {"prediction": 1, "city": 1, "id": 0}
    daemon.core.reset_model("default", daemon.now)
    daemon.post(records(trips(300, 1)))
    get = daemon.metrics()
    assert (get("predictions_total"), get.total("input_alarm_ready")) == (6300, 0)


REQUESTS = {
    "sagemaker": (
        "1",
        {
            "captureData": {
                "endpointInput": {"data": "0,3\n0,5", "encoding": "CSV"},
                "endpointOutput": {"data": "1\n2", "encoding": "CSV"},
            },
            "eventMetadata": {"eventId": "a"},
        },
    ),
    "mlflow": (
        "km",
        {
            "client_request_id": "a",
            "request": json.dumps({"dataframe_split": {"columns": ["km"], "data": [[3], [5]]}}),
            "response": json.dumps({"predictions": [1, 2]}),
        },
    ),
    "seldon": (
        "km",
        {
            "request": {"data": {"names": ["km"], "ndarray": [[3], [5]]}},
            "response": {"meta": {"puid": "a"}, "data": {"ndarray": [[1], [2]]}},
        },
    ),
}


@pytest.mark.parametrize("preset", REQUESTS)
def test_a_preset_reaches_the_inputs_of_its_request(offline, preset):
    name, message = REQUESTS[preset]
    daemon = offline(f"sources: [{{type: http, format: {preset}}}]\ndefaults: {{inputs: ['{name}']}}")
    assert daemon.post([message])["accepted"] == 2
    assert daemon.metrics()("input_mean", input=name, window="1h") == 4


@pytest.mark.slow
def test_replay_takes_predictions_alone(tmp_path):
    trips(300).drop(columns=["label", "id"]).to_csv(path := tmp_path / "in.csv", index=False)
    done = command("replay", path, "--input", "distance", "--html", tmp_path / "report.html")
    assert done.returncode == 0 and "300 predictions" in done.stdout, done.stderr
    assert "distance" in (tmp_path / "report.html").read_text()
    assert command("replay", path).returncode == 2


@pytest.mark.parametrize("setting", ["inputs: [a]", "baseline: a", "expect_predictions_every: 1h"])
def test_the_spark_job_refuses_what_moments_cannot_carry(setting):
    with pytest.raises(UserError, match=f"defaults.{setting.partition(':')[0]}: "):
        check_settings(parse_config(f"sources: [{{type: file, path: x}}]\ndefaults: {{{setting}}}"))


def test_a_partitions_folder_may_hold_an_input(logs):
    own = logs("**", "{windows: [1h], inputs: [stops]}")
    (own.folder / "stops=3").mkdir()
    own.append("stops=3/0.ndjson", b'{"label": 1, "prediction": 2}\n')
    assert own.wait()("input_mean", input="stops") == 3
