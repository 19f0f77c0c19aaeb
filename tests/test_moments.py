"""POST /v1/moments."""

import gzip
import json
from collections import defaultdict

import numpy as np
import pytest

from tests.support.metrics import B, a_year_until, ndjson, pairs
from tests.support.offline import START

CONFIG = "defaults: {windows: [5m, 1h, 24h], segments: [city]}\nfields: {weight: weight}\n"


def summary(records, **fields):
    """From the definitions, without the product's code."""
    y, f, w = (
        np.array([r.get(name, 1) for r in records], float) for name in ("label", "prediction", "weight")
    )

    def mean(values):
        return float(np.average(values, weights=w))

    def covariance(u, v):
        return mean((u - mean(u)) * (v - mean(v)))

    weights = {"weight": w.sum(), "weight_squares": (w * w).sum()} if "weight" in records[0] else {}
    return {
        "time": max(record.get("time", START) for record in records),
        "pairs": len(records),
        "label_mean": mean(y),
        "prediction_mean": mean(f),
        "residual_mean": mean(y - f),
        "label_variance": covariance(y, y),
        "prediction_variance": covariance(f, f),
        "residual_variance": covariance(y - f, y - f),
        "label_prediction_covariance": covariance(y, f),
        "mae": mean(abs(y - f)),
        "label_abs_mean": mean(abs(y)),
        **weights,
        **fields,
    }


def summaries(records):
    cells = defaultdict(list)
    for record in records:
        for series in (None, None), ("city", record["city"]):
            cells[record["time"] // 5, record["model"], *series].append(record)
    return [summary(some, model=key[1], dimension=key[2], segment=key[3]) for key, some in cells.items()]


def stream(weighted):
    """Ninety minutes of two models, of which `a` is biased for a while. It ends just before START."""
    random, count = np.random.default_rng(7), 12_000
    times = START - 5400 + np.arange(count) * 5400 // count
    model = np.where(times // 5 % 3, "a", "b")
    prediction = random.normal(50, 10, count)
    fault = (model == "a") & (times > START - 1500) & (times < START - 900)
    columns = {
        "time": times,
        "model": model,
        "city": np.array(["Oslo", "Oslo", "Oslo", None])[times // 2 % 4],
        "prediction": prediction,
        "label": prediction + random.normal(0, 1, count) + 3 * fault,
        **({"weight": random.uniform(0.2, 3, count)} if weighted else {}),
    }
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(c.tolist() for c in columns.values()), strict=True)
    ]


def assert_same_scores(found, expected):
    """Every sample of every window, for models and segments, to 1e-9. Moments carry no inputs."""

    def scores(metrics):
        own = (s for s in metrics.samples if "window" in s.labels and "input" not in s.labels)
        return {(s.name, *sorted(s.labels.items())): s.value for s in own}

    assert expected.find("r2")
    assert scores(found) == pytest.approx(scores(expected), rel=1e-9, abs=1e-12)


GOOD = summary(pairs(B))


@pytest.mark.parametrize(("weighted", "per_request"), [(False, 10_000), (True, 97)])
def test_windows_and_alarms_are_those_of_the_pairs(offline, caplog, weighted, per_request):
    config = CONFIG if weighted else CONFIG.replace("weight: weight", "weight: null")
    records, direct, fed = stream(weighted), offline(config), offline(config)
    rows = summaries(records)

    def events(daemon):
        caplog.clear()
        with caplog.at_level("INFO"):
            daemon.wait()
        return sorted(caplog.messages)

    direct.post(records)
    for start in range(0, len(rows), per_request):
        assert fed.post(rows[start : start + per_request], moments=True)["rejected"] == {}

    expected = events(direct)
    assert any("model a: bias alarm fired" in line for line in expected)
    assert any("model a: bias alarm cleared" in line for line in expected)
    assert any("city=Oslo: bias alarm fired" in line for line in expected)
    assert events(fed) == expected
    found, wanted = fed.metrics(), direct.metrics()
    assert_same_scores(found, wanted)
    for name in (
        "pairs_total",
        "bias_estimate",
        "bias_detectable",
        "bias_tolerance",
        "clock_timestamp_seconds",
    ):
        assert found.by("model", name) == pytest.approx(wanted.by("model", name), rel=1e-9)


def test_a_segments_summary_feeds_that_segment_alone(offline):
    fed = offline(CONFIG)
    fed.post([GOOD | {"dimension": "city", "segment": 7}, GOOD | {"dimension": "city"}], moments=True)
    metrics = fed.metrics()
    assert metrics.by("segment", "segment_r2", window="5m") == pytest.approx({"7": 0.98, "__missing__": 0.98})
    assert metrics("window_pairs", window="5m") == metrics("pairs_total") == 0


def test_the_limits_on_models_and_segments_hold(offline):
    fed = offline("max_models: 1\ndefaults: {segments: [city], max_segments: 1}")
    rows = [GOOD | {"dimension": "city", "segment": name} for name in "xyz"]
    assert fed.post([*rows, GOOD | {"model": "b"}], moments=True)["rejected"] == {"too_many_models": 1}
    metrics = fed.metrics()
    assert metrics.by("segment", "segment_window_pairs", window="5m") == {"x": 4, "__other__": 8}
    assert metrics("segment_overflow_pairs_total") == 8


def test_moments_and_pairs_share_a_window(offline):
    fed = offline()
    fed.post(pairs(B[:1]))
    fed.post([summary(pairs(B[1:]))], moments=True)
    assert fed.metrics()("r2", window="5m") == pytest.approx(0.98)


def test_a_late_summary_counts_its_pairs_and_enters_no_window(offline):
    fed = offline()
    fed.post(a_year_until(START - 86_400))
    assert fed.post([GOOD, GOOD | {"time": START - 400 * 86_400}], moments=True)["late"] == 1
    metrics = fed.metrics()
    assert (metrics("pairs_total"), metrics("late_pairs_total")) == (366 + 8, 4)
    assert metrics("window_pairs", window="24h") == 4


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        *(({name: None}, "missing_field") for name in GOOD),
        ({"time": "soon"}, "bad_time"),
        ({"time": START + 301}, "future_time"),
        ({"mae": "much"}, "bad_number"),
        ({"label_variance": float("nan")}, "bad_number"),
        ({"label_mean": float("inf")}, "bad_number"),
        *(({"pairs": count}, "bad_moments") for count in (0, -4, 2.5, 1e16)),
        *(({name: -1}, "bad_moments") for name in ("label_variance", "residual_variance", "mae")),
        ({"residual_mean": 0.5}, "bad_moments"),
        ({"label_prediction_covariance": -2}, "bad_moments"),
        *(({"weight": weight}, "bad_weight") for weight in (0, -1, 1e60)),
        *(({"weight_squares": squares}, "bad_moments") for squares in (3, 17)),
        ({"dimension": "town", "segment": "Oslo"}, "unknown_dimension"),
        ({"segment": "x" * 2000, "dimension": "city"}, "too_long"),
        ({"model": ["a"]}, "bad_model"),
    ],
    ids=str,
)
def test_a_bad_summary_is_named_and_spares_its_neighbours(offline, change, reason):
    fed = offline(CONFIG)
    reply = fed.post([GOOD | change, GOOD], source="moments", moments=True)
    assert (reply["accepted"], reply["rejected"]) == (1, {reason: 1})
    assert reply["errors"][0]["field"] == next(iter(change))
    metrics = fed.metrics()
    assert metrics("records_rejected_total", source="moments", reason=reason) == 1
    assert metrics("pairs_total") == 4
    assert metrics("r2", window="5m") == pytest.approx(0.98)


@pytest.mark.parametrize(
    ("body", "rejected"),
    [
        (b"", {}),
        (b"[]", {}),
        (b"{broken\n", {"bad_json": 1}),
        (ndjson(pairs(B)), {"missing_field": 4}),
        (ndjson([GOOD | {"segment": "Oslo"}]), {"missing_field": 1}),
    ],
)
def test_a_body_without_a_summary_makes_no_model(offline, body, rejected):
    fed = offline()
    reply = fed.post(body, moments=True)
    assert (reply["accepted"], reply["rejected"]) == (0, rejected)
    assert not fed.metrics().find("pairs_total")


def test_rounding_in_the_sender_is_allowed_for(offline):
    # A near-perfect model whose labels average to nothing, summed in single precision.
    y = np.float32([1000.1, -999.7, 500.3, -500.7])
    f = y + np.float32([1e-4, -2e-4, 3e-4, 1e-4])
    means = {"label_mean": y.mean(), "prediction_mean": f[::-1].mean(), "residual_mean": (y - f).mean()}
    row = summary(pairs(zip(y, f, strict=True))) | {name: float(value) for name, value in means.items()}
    assert offline().post([row], moments=True)["accepted"] == 1


def test_a_count_window_is_warned_of_and_stays_empty(offline):
    fed = offline("models: {a: {windows: [1h, 1000]}}")
    assert "warnings" not in fed.post([GOOD], moments=True)
    [warning] = fed.post([GOOD | {"model": "a"}], moments=True)["warnings"]
    assert "cannot feed the count window 1000 of model 'a'" in warning
    assert fed.metrics().by("window", "window_pairs", model="a") == {"1h": 4, "1000": 0}


@pytest.mark.parametrize("crash", [False, True])
def test_summaries_and_their_keys_outlast_a_restart(offline, crash):
    fed = offline(CONFIG)
    rows = [GOOD, GOOD | {"dimension": "city", "segment": "Oslo"}, GOOD | {"pairs": 0}]
    reply, before = fed.post(rows, moments=True, key=b"k"), fed.metrics()
    fed.restart(crash=crash)
    assert fed.post(rows, moments=True, key=b"k") == reply
    assert_same_scores(fed.metrics(), before)
    assert fed.metrics().total("records_rejected_total") == 1


def test_over_http_with_a_token_and_a_kill(daemon):
    fed, token = daemon("http: {token: sesame}"), {"Authorization": "Bearer sesame"}
    row = GOOD | {"time": "2020-01-01T00:00:00Z"}

    def post(body, key=None):
        return fed.post(body, "/v1/moments", token | ({"Idempotency-Key": key} if key else {}))

    assert fed.post([row], "/v1/moments").status == 401
    assert fed.post([row], "/v1/moments", {"Authorization": "Bearer other"}).status == 401
    assert post([row | {"pairs": 0}]).status == 422
    csv = "\n".join(",".join(map(str, cells)) for cells in (row, row.values())).encode()
    bodies = {
        "a": ndjson([row]),
        "b": json.dumps([row], indent=1).encode(),
        "c": csv,
        "d": gzip.compress(csv),
    }
    assert [post(body, key).json["accepted"] for key, body in bodies.items()] == [1] * 4
    fed.kill()
    fed.start()
    assert post(bodies["c"], "c").headers["Idempotent-Replayed"] == "true"
    # The same key on another path is another request.
    assert "Idempotent-Replayed" not in fed.post(b"", headers=token | {"Idempotency-Key": "c"}).headers
    metrics = fed.metrics()
    assert metrics("pairs_total") == 16
    assert metrics("r2", window="24h") == pytest.approx(0.98)
