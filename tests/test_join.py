"""Predictions and labels that come apart."""

import numpy as np
import pytest
from pytest import approx

from r2monitor.join.keys import keys_of
from r2monitor.join.match import MAX_PREDICTIONS
from r2monitor.join.storage import index
from tests.support.offline import START

DAY = 86_400
ONE_WINDOW = "windows: [1000]"


def joined(offline, settings="", top=""):
    return offline(f"{top}\ndefaults: {{{ONE_WINDOW}, {settings}}}")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("between", ["nothing", "restart", "crash"])
def test_either_order_with_segment_and_weight_from_either_record(offline, order, between):
    daemon = joined(offline, "segments: [city, tier]", "fields: {weight: w}")
    daemon.post([{"label": 0, "prediction": 0}])
    first, second = [
        {"id": 1, "prediction": 10, "time": START - 600, "city": "Oslo"},
        {"id": 1, "label": 14, "time": START - 60, "city": "ignored", "tier": "gold", "w": 3},
    ][::order]
    daemon.post([first])
    assert daemon.metrics().total("join_waiting", side="prediction" if order == 1 else "label") == 1
    if between != "nothing":
        daemon.restart(crash=between == "crash")
    daemon.post([second])
    get = daemon.metrics()
    assert (get("pairs_total"), get("residual_mean"), get.total("join_waiting")) == (2, 3, 0)
    assert get.by("segment", "segment_residual_mean") == {"Oslo": 4, "gold": 4, "__missing__": 0}
    assert (get("label_delay_seconds_sum"), get("label_coverage_ratio")) == (540, 1)
    assert (get("label_delay_seconds_bucket", le="60.0"), get("label_delay_seconds_bucket", le="600.0")) == (
        0,
        1,
    )


def test_a_pair_takes_the_later_time(offline):
    daemon = offline()
    daemon.post([{"id": 1, "label": 1, "time": START - 900}, {"id": 1, "prediction": 1, "time": START - 300}])
    assert daemon.metrics()("clock_timestamp_seconds") == START - 300


def test_a_label_without_a_model_serves_every_model(offline):
    daemon = joined(offline)
    daemon.post(
        [
            {"id": 1, "model": "a", "prediction": 1},
            {"id": 1, "label": 5},
            {"id": 1, "model": "b", "prediction": 2},
        ]
    )
    daemon.post(
        [{"id": 2, "model": "a", "prediction": 0}, {"id": 2, "model": "b", "label": 9}, {"id": 3, "label": 9}]
    )
    get = daemon.metrics()
    assert get.by("model", "residual_mean") == {"a": 4, "b": 3}
    assert get.by("model", "join_waiting", side="label") == {"a": 0, "b": 1, "": 1}


def test_the_first_of_each_counts_and_repeats_are_counted(offline):
    daemon = joined(offline)
    daemon.post([{"id": 1, "prediction": p} for p in (1, 1, 7)] + [{"id": 1, "label": y} for y in (3, 3)])
    daemon.restart()
    daemon.post([{"id": 1, "label": 8}, {"id": 1, "prediction": 1}])
    get = daemon.metrics()
    assert (get("pairs_total"), get("residual_mean"), get.total("join_waiting")) == (1, 2, 0)
    assert (
        get.total("join_duplicates_total", side="prediction"),
        get.total("join_duplicates_total", side="label"),
    ) == (3, 2)
    assert get.total("join_conflicts_total") == 2


def test_composite_ids_do_not_run_together(offline):
    daemon = joined(offline, top="fields: {id: [a, b]}")
    reply = daemon.post(
        [{"a": 1, "b": 23, "prediction": 1}, {"a": 12, "b": 3, "label": 1}, {"a": 1, "label": 1}]
    )
    assert reply["rejected"] == {"missing_field": 1} and "'a' and 'b'" in reply["errors"][0]["message"]
    assert daemon.metrics()("pairs_total") == 0


@pytest.mark.parametrize(
    ("one", "other", "joins"),
    [
        (7, "7.0", True),
        ("a7", "a7   ", True),
        ("2026-03-01", "2026-03-01T00:00:00.000", True),
        ("2026-03-01T10:00:00Z", "2026-03-01 10:00:00+00:00", True),
        ("2026-03-01", "2026-03-01 00:00:00 UTC", True),
        (7, "07", False),
        ("1.1", "1.10", False),
        ("v7", "v7.0", False),
        ("2026-03-01", "2026-03-01T00:00:00.5", False),
        ("2026-03-01", "2026-03-01T00:00:00+01:00", False),
    ],
)
def test_ids_join_however_an_export_spells_them(offline, one, other, joins):
    daemon = joined(offline, top="fields: {id: [a, b]}")
    daemon.post([{"a": one, "b": other, "prediction": 1}])
    daemon.post([{"a": other, "b": one, "label": 1}])
    assert daemon.metrics()("pairs_total") == joins


def test_settle_holds_a_pair_and_takes_the_last_label_within_it(offline):
    daemon = joined(offline, "join: {settle: 1h}")
    daemon.post(
        [{"id": 1, "prediction": 0}, {"id": 1, "label": 1}, {"id": 2, "label": 1}, {"id": 2, "label": 5}]
    )
    daemon.post([{"id": 2, "prediction": 0}])
    daemon.wait("59m")
    daemon.restart()
    daemon.post([{"id": 1, "label": 3}])
    assert daemon.metrics()("pairs_total") == 0
    daemon.wait("2m")
    daemon.post([{"id": 1, "label": 100}])
    daemon.wait("2h")
    get = daemon.metrics()
    assert (get("pairs_total"), get("residual_mean")) == (2, 4)


@pytest.mark.parametrize(("dedupe", "count"), [("false", 5), ("true", 4)])
def test_complete_pairs_count_once_per_id_only_if_asked(offline, dedupe, count):
    daemon = joined(offline, f"join: {{dedupe_pairs: {dedupe}}}")
    daemon.post([{"id": one, "prediction": 0, "label": 1} for one in (1, 2, 1, None, None)])
    get = daemon.metrics()
    assert (get("pairs_total"), get.total("join_waiting")) == (count, 0)


def test_records_expire_and_matched_ids_are_forgotten(offline):
    daemon = offline("defaults: {join: {wait: 1h}}\nmodels: {patient: {join: {wait: 3h}}}")
    daemon.post(
        [{"id": 1, "prediction": 1}, {"id": 2, "label": 1}, {"id": 3, "prediction": 1}, {"id": 3, "label": 1}]
    )
    daemon.wait("59m")
    assert daemon.metrics().total("join_expired_total") == 0
    daemon.wait("2m")
    get = daemon.metrics()
    assert get("join_expired_total", side="prediction") == 1
    assert get.total("join_waiting") == get("join_waiting", model="") == 1  # kept for the longest wait
    daemon.post([{"id": 3, "prediction": 1}])
    assert daemon.metrics().total("join_duplicates_total") == 0
    daemon.wait("4h")
    get = daemon.metrics()
    assert (get.total("join_waiting"), get.total("join_expired_total"), get("join_size_bytes")) == (0, 2, 0)


def test_a_backlog_loses_nothing_to_expiry(offline):
    daemon = joined(offline, "join: {wait: 1h}")
    daemon.post([{"id": day, "prediction": 1, "time": START - (9 - day) * DAY} for day in range(9)])
    daemon.wait("1m")
    daemon.post([{"id": day, "label": 1, "time": START - (9 - day) * DAY + 60} for day in range(9)])
    assert daemon.metrics()("pairs_total") == 9


def test_downtime_expires_nothing(offline):
    daemon = joined(offline, "join: {wait: 1h}")
    daemon.post([{"id": 1, "prediction": 1}])
    daemon.restart(down="5h")
    daemon.wait("1s")
    daemon.post([{"id": 1, "label": 1, "time": START + 60}])
    assert daemon.metrics()("pairs_total") == 1


def many(start, count):
    return [{"id": f"order-{n:020}", "prediction": 1} for n in range(start, start + count)]


def test_expiry_frees_the_disk(offline):
    daemon = joined(offline, "join: {wait: 1h}")
    daemon.post(many(0, 150_000))
    daemon.restart()
    full = daemon.metrics()("state_size_bytes")
    daemon.wait("2h")
    daemon.restart()
    assert daemon.metrics()("state_size_bytes") < full / 10


def test_past_its_size_the_oldest_records_expire_early(offline):
    daemon = joined(offline, top="join_max_size: 1MB")
    for start in range(0, 30_000, 3000):
        daemon.post(many(start, 3000))
        daemon.wait("10s")
    get = daemon.metrics()
    assert get("join_size_bytes") <= 1e6 and (daemon.folder / "state.db").stat().st_size < 1.2e6
    assert (
        get("join_evicted_total")
        == get("join_expired_total", side="prediction")
        == 30_000 - get.total("join_waiting")
    )
    daemon.post([{"id": record["id"], "label": 1} for record in many(0, 1) + many(29_990, 10)])
    assert daemon.metrics()("pairs_total") == 10


def test_one_id_cannot_grow_without_bound(offline):
    daemon = joined(offline, "join: {distinct_by: [n]}")
    daemon.post([{"id": 1, "n": n, "prediction": 1} for n in range(MAX_PREDICTIONS + 5)])
    assert daemon.metrics()("records_rejected_total", source="join", reason="too_many_for_id") == 5
    daemon.post([{"id": 1, "label": 1}])
    assert daemon.metrics()("pairs_total") == MAX_PREDICTIONS


def test_a_deleted_model_takes_its_waiting_predictions_with_it(offline):
    daemon = joined(offline)
    daemon.post([{"id": 1, "model": name, "prediction": 1} for name in ("trial", "kept")])
    assert daemon.core.delete_model("trial", daemon.now).status == 200
    daemon.restart(crash=True, down="1s")
    daemon.post([{"id": 1, "label": 1}])
    get = daemon.metrics()
    assert get.by("model", "pairs_total") == {"kept": 1} and not get.find("join_waiting", model="trial")


@pytest.mark.parametrize("seed", range(6))
def test_random_streams_match_a_plain_join(offline, seed):
    rng = np.random.default_rng(seed)
    records = []
    for _ in range(600):
        record = {"id": int(rng.integers(80)), "model": rng.choice(["a", "b", None])}
        side = (
            {"prediction": rng.normal(), "h": int(rng.integers(3))}
            if rng.random() < 0.7
            else {"label": rng.normal()}
        )
        records.append(record | side)
    daemon = joined(offline, "join: {distinct_by: [h]}")
    for batch in np.split(np.array(records), np.sort(rng.integers(600, size=12))):
        daemon.post(batch.tolist())
        if rng.random() < 0.4:
            daemon.restart(crash=rng.random() < 0.5)

    first = {}
    for record in records:
        if "prediction" in record:
            first.setdefault((record["model"] or "default", record["id"], record["h"]), record["prediction"])
    residuals, waiting = {"a": [], "b": [], "default": []}, 0
    for (model, key, _), prediction in first.items():
        labels = [
            r["label"] for r in records if "label" in r and r["id"] == key and r["model"] in (model, None)
        ]
        residuals[model] += [labels[0] - prediction] if labels else []
        waiting += not labels
    get = daemon.metrics()
    assert get.by("model", "pairs_total") == {model: len(values) for model, values in residuals.items()}
    assert get.by("model", "residual_mean") == approx(
        {model: np.mean(values) for model, values in residuals.items()}
    )
    assert get.total("join_waiting", side="prediction") == waiting


def test_ids_that_share_a_row_stay_apart(offline, monkeypatch):
    def one_row(ids):
        return np.full(len(ids), 7, np.uint64), keys_of(ids)[1]

    monkeypatch.setattr("r2monitor.join.join.keys_of", one_row)
    daemon = joined(offline, "join: {wait: 1h}")
    daemon.post([{"id": n, "prediction": n} for n in range(5)])
    daemon.wait("40m")
    daemon.restart()
    daemon.post([{"id": n, "label": n + 1} for n in (1, 3, 9)])
    daemon.wait("40m")
    get = daemon.metrics()
    assert (get("pairs_total"), get("residual_mean"), get("rmse")) == (2, 1, 1)
    assert (get.total("join_expired_total"), get.total("join_waiting")) == (3, 1)


@pytest.mark.parametrize("count", [1, 40, 5000, 300_000])
@pytest.mark.parametrize("crowded", [0, 0.3])
def test_the_index_finds_what_a_plain_search_does(count, crowded):
    rng = np.random.default_rng(count)
    keys = rng.integers(2**64, size=count, dtype=np.uint64)
    keys[rng.random(count) < crowded] = keys[0]  # an id with very many rows upsets the guesses
    ends = np.array([0, 2**64 - 1], np.uint64)
    wanted = np.concatenate([keys[::7], rng.integers(2**64, size=3000, dtype=np.uint64), ends])
    found = index.search(index.entries_for(keys, np.arange(count)), index.prefixes_of(np.sort(wanted)))
    assert sorted(found) == np.flatnonzero(np.isin(keys >> 32, wanted >> 32)).tolist()
