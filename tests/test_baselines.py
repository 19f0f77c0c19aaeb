"""Skill against a baseline, R² within segments, and quantile forecasts."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import mean_pinball_loss, mean_squared_error, r2_score

import r2monitor
from r2monitor.views.page.status import status_page
from r2monitor.views.page.status_json import status_json
from tests.support.live import ROOT, replay
from tests.support.offline import START
from tests.test_inputs import DAY, records
from tests.test_moments import summary


def skill_of(label, own, rival, weight=None):
    return 1 - mean_squared_error(label, own, sample_weight=weight) / mean_squared_error(
        label, rival, sample_weight=weight
    )


def status(daemon):
    return {one["model"]: one for one in json.loads(status_json(daemon.view(), {}))["models"]}


def orders(seed=0, count=1200, errors=(1.0, 0.8)):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"id": range(count), "time": START - 60 * np.arange(count)[::-1], "label": rng.normal(50, 9, count)}
    )
    noise = {
        name: rows.label + rng.normal(0, size, count)
        for name, size in zip(("champion", "challenger"), errors, strict=True)
    }
    return rows.assign(w=rng.uniform(0.5, 2, count), **noise)


def of_model(rows, name, *columns):
    return records(rows[["id", "time", *columns]].assign(model=name, prediction=rows[name]))


@pytest.mark.parametrize("seed", range(8))
def test_skill_is_on_exactly_the_shared_labels_however_they_come(offline, seed):
    rng, rows = np.random.default_rng(seed), orders(seed, 400)
    known = {name: rng.random(len(rows)) < 0.8 for name in ("champion", "challenger")}
    stream, settle = records(rows[["id", "time", "label"]]), "join: {settle: 1m}" * (seed // 4)
    for name, complete in zip(known, (seed % 2, seed // 2 % 2), strict=True):
        stream += of_model(rows[known[name]], name, "w", *["label"] * complete)
    daemon = offline(f"fields: {{weight: w}}\ndefaults: {{windows: [30d], baseline: champion, {settle}}}")
    for part in np.array_split(rng.permutation(np.array(stream)), 15):
        daemon.post(part.tolist())
        if rng.random() < 0.3:
            daemon.restart(crash=rng.random() < 0.5)
    daemon.wait("5m")
    get, both = daemon.metrics(), rows[known["champion"] & known["challenger"]]
    assert get.by("model", "skill_pairs", baseline="champion") == {"challenger": len(both)}
    assert get("skill") == approx(skill_of(both.label, both.challenger, both.champion, both.w), rel=1e-9)


@pytest.mark.parametrize("baseline_has_horizons", [False, True])
def test_each_horizon_meets_the_baselines_own_or_its_only_one(baseline_has_horizons):
    rows = orders()
    own = pd.concat(
        [
            rows.assign(
                h=h, challenger=rows.challenger + h, champion=rows.champion + 2 * h * baseline_has_horizons
            )
            for h in (1, 2)
        ]
    )
    theirs = of_model(own, "champion", "h") if baseline_has_horizons else of_model(rows, "champion")
    tables = pd.DataFrame(of_model(own, "challenger", "h") + theirs), rows[["id", "time", "label"]]
    score = r2monitor.backtest(*tables, baseline="champion", distinct_by="h").to_dict()["scores"][0]
    assert (score["skill_pairs"], score["skill"]) == (
        len(own),
        approx(skill_of(own.label, own.challenger, own.champion), rel=1e-9),
    )


@pytest.mark.parametrize(
    ("errors", "words", "warns"),
    [
        ((1, 0.8), "challenger is better than champion: 3", False),
        ((1, 1), "Against champion: cannot tell yet.", False),
        ((1, 1.3), "challenger is worse than champion: ", True),
        ((1, 5), "challenger is worse than champion: 2", True),
    ],
)
def test_the_verdict_in_words(offline, errors, words, warns):
    daemon, rows = offline("models: {challenger: {baseline: champion}}"), orders(errors=errors)
    daemon.post(of_model(rows, "champion", "label") + of_model(rows, "challenger", "label"))
    daemon.reconfigure("defaults: {windows: [1h, 24h]}\nmodels: {challenger: {baseline: champion}}")
    verdict = status(daemon)["challenger"]["verdict"]
    assert verdict.startswith(words) and "on 1,200 shared labels in the last 24h" in verdict
    assert verdict.encode() in status_page(daemon.view(), {"model": "challenger"})
    assert bool(daemon.metrics().find("finding", finding="worse_than_baseline")) == warns


def test_a_gross_fault_of_the_last_days_is_not_lost_in_the_month(offline):
    daemon, rows = offline("models: {challenger: {baseline: champion}}"), orders(count=3000)
    rows["time"] = START - 800 * np.arange(3000)[::-1]
    rows.loc[2800:, "challenger"] += 20
    daemon.post(of_model(rows, "champion", "label") + of_model(rows, "challenger", "label"))
    assert re.match("challenger is worse .* in the last 24h", status(daemon)["challenger"]["verdict"])


def test_a_long_table_whose_id_is_the_series_is_compared_day_by_day():
    rng, rows = np.random.default_rng(0), orders(count=3000)
    rows = rows.assign(id=rows.id % 10, time=START - DAY * (rows.id // 10), label=rng.poisson(3, 3000))
    table = pd.DataFrame(of_model(rows, "champion", "label") + of_model(rows, "challenger", "label"))
    score = r2monitor.backtest(table, baseline="champion").to_dict()["scores"][0]
    assert (score["skill_pairs"], score["skill"]) == (
        3000,
        approx(skill_of(rows.label, rows.challenger, rows.champion)),
    )


def test_a_table_without_times_gets_a_verdict():
    table = orders()[["label", "challenger", "champion"]]
    result = r2monitor.backtest(table, prediction=["challenger", "champion"], baseline="champion").to_dict()
    assert result["models"][0]["verdict"].startswith("challenger is better")


def test_a_baseline_in_new_units_starts_the_comparison_afresh(offline):
    daemon, rows = offline("defaults: {baseline: champion}"), orders()
    daemon.post(of_model(rows, "champion", "label") + of_model(rows, "challenger", "label"))
    daemon.reconfigure("defaults: {baseline: champion}\nmodels: {champion: {transform: {prediction: 2}}}")
    assert daemon.metrics().total("skill_pairs") == 0


def test_another_baseline_starts_afresh(offline):
    daemon, rows = offline("defaults: {baseline: champion}"), orders()
    daemon.post(of_model(rows, "champion", "label") + of_model(rows, "challenger", "label"))
    daemon.restart("defaults: {baseline: other}")
    assert (
        daemon.metrics().total("skill_pairs") == 0
        and "share no label" in status(daemon)["challenger"]["verdict"]
    )


def test_models_with_different_labels_are_not_ranked_by_r2(offline):
    daemon, rows = offline(), orders(errors=(5, 1))
    daemon.post(of_model(rows, "champion", "label") + of_model(rows, "challenger", "label"))
    assert list(status(daemon)) == ["challenger", "champion"]


def test_the_worked_rollout(offline):
    """The challenger starts halfway, when the labels have become easier."""
    daemon, rows = offline((ROOT / "config/rollout.yaml").read_text()), orders(errors=(1, 1.3))
    rows.loc[:599, "champion"] += np.random.default_rng(1).normal(0, 5, 600)
    late = rows[600:]
    daemon.post(
        of_model(rows, "champion") + of_model(late, "challenger") + records(rows[["id", "time", "label"]])
    )
    get = daemon.metrics()
    assert get("r2", model="challenger", window="7d") > get("r2", model="champion", window="7d")
    assert get("skill", window="7d") == approx(skill_of(late.label, late.challenger, late.champion), rel=1e-9)
    assert get("skill_upper", window="7d") < 0 and not get.find("finding", finding="worse_than_baseline")


def sales(days=200, stores=8):
    rng = np.random.default_rng(0)
    store, day = np.tile(np.arange(stores), days), np.repeat(np.arange(days), stores)
    mean = 100 + 50 * store + 10 * np.sin(day)
    sold = mean + rng.normal(0, 10, len(day))
    rows = {"day": pd.to_datetime(START - (days - day) * DAY, unit="s"), "store": store, "sold": sold}
    return pd.DataFrame(rows).assign(
        demand=mean, last_week=lambda own: own.sold.shift(7 * stores), p90=mean + 12.8
    )


@pytest.mark.slow
def test_the_worked_forecast(tmp_path):
    (rows := sales()).to_csv(tmp_path / "sales.csv", index=False)
    result = replay(
        tmp_path / "sales.csv", "--config", ROOT / "config/forecast.yaml", "--html", tmp_path / "r.html"
    )
    whole = {row["model"]: row for row in result["scores"] if row["window"] == "all" and not row["dimension"]}
    shared = rows.dropna()
    assert {name: row["pairs"] for name, row in whole.items()} == {
        "demand": 1600,
        "last_week": len(shared),
        "p90": 1600,
    }
    assert whole["demand"]["skill"] == approx(
        skill_of(shared.sold, shared.demand, shared.last_week), rel=1e-9
    )
    assert whole["p90"]["quantile_coverage"] == approx((rows.sold <= rows.p90).mean(), rel=1e-9)
    assert whole["p90"]["pinball_loss"] == approx(mean_pinball_loss(rows.sold, rows.p90, alpha=0.9), rel=1e-9)
    assert whole["demand"]["pinball_loss"] is whole["p90"]["skill"] is None
    means = rows.groupby("store").sold.transform("mean")
    within = next(row for row in result["dimensions"] if (row["model"], row["window"]) == ("demand", "all"))
    assert within["r2_within"] == approx(skill_of(rows.sold, rows.demand, means), rel=1e-9)
    assert not [one for one in result["alarms"] if one["kind"] != "drift" and one["model"] != "last_week"]
    page = (tmp_path / "r.html").read_text()
    assert "demand is better than last_week" in page and "Within each store, R² is 0.3" in page


def test_a_naive_column_never_pages_and_the_first_does(offline):
    daemon = offline(
        "fields: {prediction: [demand, last_week], label: sold}\ndefaults: {baseline: last_week}"
    )
    reply = daemon.post(
        [
            {"demand": 1, "last_week": 3, "sold": 2},
            {"demand": 1, "sold": 2},
            {"demand": "?", "last_week": 1, "sold": 1},
        ]
    )
    assert (reply["accepted"], reply["rejected"]) == (4, {"bad_number": 1})
    get = daemon.metrics()
    assert {one.labels["model"]: one.labels["page"] for one in get.find("model_info")} == {
        "demand": "true",
        "last_week": "false",
    }
    assert get("skill_pairs", window="1h") == 1


def test_columns_of_models_join_their_label(offline):
    daemon = offline("fields: {prediction: [a, b]}\ndefaults: {baseline: b}")
    daemon.post([{"id": 1, "a": 1, "b": 4}, {"id": 1, "label": 2}])
    assert daemon.metrics()("skill", window="1h") == 0.75


def test_predicting_each_stores_average_scores_zero_within():
    rows = sales()
    rows["mean"] = rows.groupby("store").sold.transform("mean")
    result = r2monitor.backtest(rows, prediction="mean", label="sold", time="day", segments="store").to_dict()
    assert (
        result["scores"][0]["r2"] == approx(r2_score(rows.sold, rows["mean"]))
        and result["scores"][0]["r2"] > 0.9
    )
    assert next(row for row in result["dimensions"] if row["window"] == "all")["r2_within"] == approx(
        0, abs=1e-9
    )
    assert result["models"][0]["within_segments"].startswith("Within each store, R² is 0.000, against 0.9")


@pytest.mark.parametrize("stores", [8, 300])
def test_a_p90_that_covers_three_quarters_fires(stores):
    rows = sales(stores=stores)
    rows.loc[len(rows) // 2 :, "p90"] -= 12.8 - 6.74
    result = r2monitor.backtest(rows, prediction="p90", label="sold", time="day", quantile=0.9).to_dict()
    [alarm] = [one for one in result["alarms"] if one["kind"] == "bias"]
    assert alarm["start"] > rows.day[len(rows) // 2].isoformat() and alarm["end"] is None
    assert alarm["summary"].startswith("covers 7") and alarm["summary"].endswith("where it should cover 90%")


def test_moments_of_a_quantile_need_their_coverage(offline):
    daemon = offline("defaults: {quantile: 0.9}")
    moments = summary(
        [{"label": 1, "prediction": 2, "time": START}, {"label": 3, "prediction": 2, "time": START}]
    )
    moments.pop("coverage", None)
    assert daemon.post([moments], moments=True)["errors"][0]["field"] == "coverage"
    daemon.post([moments | {"coverage": 0.5}], moments=True)
    assert daemon.metrics()("quantile_coverage", window="1h") == 0.5
