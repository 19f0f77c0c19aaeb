"""The one sentence, against streams whose fault is known."""

import json
import re

import numpy as np
import pytest

from r2monitor.core.batch import Batch, Names
from r2monitor.engine.snapshot import SeriesKey
from r2monitor.stats.drops import find_drops
from r2monitor.stats.history import pooled
from r2monitor.views.page.recorder import Recorder
from r2monitor.views.page.status_json import status_json
from tests.page.streams import in_time_order, shops, stream
from tests.support.offline import START
from tests.support.oracle import sklearn_scores


def told(daemon):
    return json.loads(status_json(daemon.view(), {}))["models"][0]["cause"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("bias", r"are (5\.9|6\.0)\d* too high: subtracting \S+ would restore R² to 0\.96"),
        ("times 1.5", r"are 1\.5 times too large: dividing them by 1\.5 would restore R² to 0\.96"),
        ("times 60", r"are (59\.9|60|60\.1) times too large: dividing them by \S+ would restore R² to 0\.96"),
        ("scale", r"spread 1\.[56]\d* times too widely: dividing them by \S+ and adding 1[89]"),
        ("shuffled", r"no longer follow the labels: their correlation went from 0\.98\d to −?0\.0"),
        ("jittery", r"no longer follow the labels as closely: .* No shift or factor would mend that"),
        ("noise", r"no longer follow the labels as closely: .* RMSE went from (1\.9|2)\S* to [56]"),
        ("stuck", r"Every prediction is 50\.$"),
        ("narrow", r"The labels vary less"),
    ],
)
def test_a_drop_is_dated_and_its_simplest_repair_named(offline, fault, words):
    daemon = offline()
    daemon.post(stream(fault, faulty=(19.6, 0)))  # it begins within a bucket
    assert re.match(rf"Since 2025-12-31 23:4[01], R² has fallen from 0\.96.*{words}", told(daemon))


@pytest.mark.parametrize(
    ("fault", "words"),
    [("bias", r"are (5\.[89]|6\.[01])\d* too high"), ("times 1.5", r"are 1\.5 times too large")],
)
def test_one_segment_of_eight_is_named_with_what_is_wrong_in_it(offline, fault, words):
    daemon = offline("defaults: {segments: [shop]}")
    daemon.post(shops(fault))
    assert re.match(
        rf"Since 2025-12-31 23:4\d, [^:]*because of shop=s3, .* There, the predictions {words}", told(daemon)
    )


def test_a_segment_too_small_to_move_its_model_is_still_named(offline):
    daemon = offline("defaults: {segments: [shop]}")
    daemon.post(in_time_order(stream(shop="big", per_minute=300), stream("bias", shop="small", per_minute=6)))
    assert re.match(r"In shop=small: Since 2025-12-31 23:[34].* too high", told(daemon))


def test_a_broken_segment_is_named_beside_a_milder_fault_of_the_whole_model(offline):
    daemon = offline("defaults: {segments: [shop]}")
    daemon.post(
        in_time_order(
            stream("bias", shop="big", per_minute=600), stream("times 1.5", shop="small", per_minute=6)
        )
    )
    assert re.match(r"Since .* too high: .* In shop=small: .* times too large", told(daemon))


def test_a_fault_of_the_whole_model_is_not_blamed_on_its_largest_segment(offline):
    daemon = offline("defaults: {segments: [shop]}")
    daemon.post(
        in_time_order(stream("bias", shop="big"), stream("bias", shop="small", per_minute=12, seed=1))
    )
    assert "too high" in told(daemon) and "shop=" not in told(daemon)


def test_too_high_and_then_too_low_are_both_told(offline):
    daemon = offline()
    daemon.post(stream("bias", 50, (10, 0), end=START - 600) + stream("under", 10, seed=1))
    assert re.fullmatch(r"Since .* 23:(49|50), .* too low: .* Between .* 23:40 .* too high: .*", told(daemon))


@pytest.mark.parametrize("healthy_minutes", [3, 20])
def test_of_two_drops_the_present_one_comes_first(offline, healthy_minutes):
    daemon = offline()
    first = stream("times 1.5", 50, (10 + healthy_minutes, healthy_minutes), end=START - 600)
    daemon.post(first + stream("bias", 10, seed=1))
    assert re.fullmatch(r"Since .* 23:50, .* too high: .* Between .* 1\.5 times too large: .*", told(daemon))


def test_a_drop_that_is_over_is_told_as_past(offline):
    daemon = offline()
    daemon.post(stream("scale", faulty=(35, 25)))
    assert told(daemon).startswith("Between 2025-12-31 23:25 and 2025-12-31 23:35, R² fell")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("bias", "too high: subtracting"),
        ("times 1.5", "times too large: dividing them by 1.49"),
        ("shuffled", "hardly follow the labels"),
        ("none", "no shift or factor would raise it much"),
    ],
)
def test_without_earlier_data_the_repair_is_still_named(offline, fault, words):
    daemon = offline()
    daemon.post(stream(fault, faulty=(60, 0)))
    assert told(daemon).startswith("R² is") and words in told(daemon)


def recorded(label, prediction, weight=None, batch=1000):
    count = len(label)
    rows = np.arange(count)
    pairs = Batch(
        time=rows,
        prediction=prediction,
        label=label,
        model=Names(np.zeros(count, int), ["m"]),
        origin=rows,
        weight=weight,
    )
    recorder = Recorder(0, count, has_times=False)
    for start in range(0, count, batch):
        recorder.add(pairs.take(slice(start, start + batch)))
    return recorder.history("m")


@pytest.mark.parametrize("count", [200, 2000, 20_000])
def test_a_steady_model_has_no_drop(count):
    for seed in range(30):
        signal, noise = np.random.default_rng(seed).normal(size=(2, count))
        history = recorded(3 * signal + noise, 3 * signal, batch=count)
        assert find_drops(history) == []


def test_a_replays_history_has_the_right_scores_however_it_is_batched():
    random = np.random.default_rng(0)
    label, noise = random.normal(size=(2, 9000))
    weight = random.integers(0, 4, 9000).astype(float)
    history = recorded(label, label + noise, weight, batch=777)
    for index, rows in enumerate(map(slice, history.starts, history.ends)):
        expected = sklearn_scores(label[rows], (label + noise)[rows], weight[rows])
        assert {name: history.scores[name][index] for name in expected} == pytest.approx(expected)
    assert history.pairs.sum() == np.count_nonzero(weight)


def test_thin_weighted_buckets_merge_into_the_windows_own_scores(offline):
    daemon = offline("fields: {weight: w}\ndefaults: {windows: [1h]}")
    records = [one | {"w": 1 + n % 5} for n, one in enumerate(stream(minutes=50, per_minute=1))]
    daemon.post(records)
    history = daemon.view().snapshot.timelines(SeriesKey("default"))[0].history()
    columns = (np.array([one[name] for one in records]) for name in ("label", "prediction", "w"))
    expected, whole = sklearn_scores(*columns), pooled(history.moments)
    assert {name: whole[name] for name in expected} == pytest.approx(expected)
    assert history.pairs.min() >= 4
