"""Windows end where the bulk of a model's pairs is, whatever strays, lags and backfills come."""

from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from r2monitor.core.timebase import SECOND
from tests.support.feeds import DAY, HOUR, days_of, feed, now, rows, seeded, shuffled, zeroed
from tests.support.offline import START


@pytest.mark.parametrize("place", [0, 250, 500])
def test_one_row_from_today_in_a_nightly_load(offline, place):
    daemon, rng = offline(now=START + 2 * HOUR), seeded()
    for night in range(6):
        load = rows(rng, 500, time=START + (night - 1) * DAY)
        if night == 2:
            load.insert(place, rows(rng, 1, time=START + night * DAY)[0])
        daemon.post(load)
        daemon.wait("6h")
        assert daemon.metrics()("window_pairs", window="24h") == 500 + (night in (2, 3))
        daemon.wait("18h")
    assert daemon.metrics()("window_pairs", window="30d") == 3001


def test_a_pair_without_a_time_in_a_stream_that_is_days_behind(offline):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 40, 60, lag=3 * DAY)
    assert feed(daemon, rng, 3, 60, lag=3 * DAY, bias=3)("bias_severity") == 2
    daemon.post(rows(rng, 1))
    assert daemon.metrics()("window_pairs", window="1h") == 4300
    daemon.restart()
    get = feed(daemon, rng, 10, 60, lag=3 * DAY, bias=3)
    assert (get("window_pairs", window="5m"), get("bias_severity")) == (400, 2)
    assert feed(daemon, rng, 8, 60, lag=3 * DAY)("bias_severity") == 0
    daemon.wait("29d")
    assert feed(daemon, rng, 3, 60, lag=3 * DAY)("window_pairs", window="5m") == 300


def test_a_trickle_of_strays_never_takes_the_lead(offline):
    daemon, rng = offline(), seeded()
    for minute in range(120):
        daemon.post(rows(rng, 1))
        get = feed(daemon, rng, 1, 60, lag=4 * DAY, bias=3 * (minute > 60))
    assert (get("window_pairs", window="1h"), get("bias_severity")) == (5900, 2)


def test_strays_between_nightly_loads(offline):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 4, DAY, count=500, lag=3 * DAY)
    feed(daemon, rng, 1, 60, count=500, lag=3 * DAY)
    assert feed(daemon, rng, 5, 10, count=1)("window_pairs", window="24h") == 500


@pytest.mark.parametrize("when", ["between loads", "within a load"])
@pytest.mark.parametrize("count", [150, 450])
def test_hundreds_of_strays_in_a_nightly_stream(offline, when, count):
    daemon, rng = offline(), seeded()
    for night in range(6):
        early = rows(rng, count, time=now(daemon)) if night in (3, 4) else []
        if early and when == "between loads":
            daemon.post(early)
            daemon.wait("1m")
        daemon.post(rows(rng, 5000, time=now(daemon) - 3 * DAY) + early * (when == "within a load"))
        daemon.wait("6h")
        assert daemon.metrics()("window_pairs", window="24h") in range(5000, 5001 + count)
        daemon.wait("18h")
    assert daemon.metrics()("window_pairs", window="30d") == 30_000 + 2 * count


def test_hundreds_of_strays_in_the_first_load(offline):
    daemon, rng = offline(), seeded()
    daemon.post(rows(rng, 5000, time=START - 3 * DAY) + rows(rng, 400, time=START))
    assert daemon.metrics()("window_pairs", window="24h") == 5000


@pytest.mark.parametrize("days", [3, 8, 40])
def test_one_stray_in_a_stream_of_a_pair_a_day(offline, days):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, days, DAY, count=1, lag=3 * DAY)
    assert feed(daemon, rng, 1, 60, count=1)("clock_timestamp_seconds") == now(daemon) - 3 * DAY
    assert feed(daemon, rng, 1, 60, count=1, lag=3 * DAY)("window_pairs", window="1h") == 1


@pytest.mark.parametrize(("count", "arrivals"), [(101, 1), (2000, 1), (500, 3)])
def test_windows_lose_nothing_to_a_burst_of_early_pairs(offline, count, arrivals):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 10, 60, count=200, lag=2 * DAY)
    feed(daemon, rng, arrivals, 20, count=count)
    daemon.restart()
    windows = feed(daemon, rng, 12, 60, count=200, lag=2 * DAY).by("window", "window_pairs")
    assert (windows["1h"], windows["24h"], windows["7d"]) == (4400, 4400, 4400 + count * arrivals)


@pytest.mark.parametrize("hours", [2, 5])
def test_the_last_day_of_a_backlog_is_no_stray(offline, hours):
    """Nothing happens at night, and the last read begins in the morning."""
    daemon, rng, first = offline(), seeded(), START - 40 * DAY

    def day(number, hours=18):
        times = first + number * DAY + np.linspace(0, hours * HOUR, 500).astype(int)
        return [row for time in times.tolist() for row in rows(rng, 1, time=time)]

    for days in (range(2), range(2, 20)):
        daemon.post([row for number in days for row in day(number)])
        daemon.wait("2s")
    daemon.post(day(20, hours))
    assert daemon.metrics()("clock_timestamp_seconds") == first + 20 * DAY + hours * HOUR


def test_a_newer_source_leads_once_it_has_its_share(offline):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 60, 60, lag=2 * DAY)
    for _ in range(20):
        feed(daemon, rng, 1, 30, lag=2 * DAY)
        get = feed(daemon, rng, 1, 30, count=50)
    assert get("clock_timestamp_seconds") == now(daemon) and get("window_pairs", window="1h") == 1000


def test_a_lag_that_jumps_and_keeps_growing(offline):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 30, 60)
    for minute in range(20):
        get = feed(daemon, rng, 1, 60, lag=2 * HOUR + 40 * minute)
    assert get("window_pairs", window="1h") == 2000


@pytest.mark.parametrize(("step_back", "lag"), [(600, 0), (0, 2 * HOUR)])
def test_a_collapse_pages_soon_after_time_went_back(offline, step_back, lag):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 40, 60)
    daemon.now -= step_back * SECOND
    feed(daemon, rng, 8, 60, lag=lag)
    assert "low_r2" in feed(daemon, rng, 5, 60, lag=lag, fault=shuffled).by("finding", "finding")


@pytest.mark.parametrize("faulty", ["the present", "the backfill"])
def test_a_backfill_of_recent_days_is_not_the_present(offline, faulty):
    daemon, rng, bias = offline(), seeded(), 3 * (faulty == "the present")
    feed(daemon, rng, 40, 60)
    feed(daemon, rng, 15, 60, bias=bias)
    for hour in range(12):
        old = rows(rng, 2000, time=now(daemon) - 2 * DAY + hour * HOUR)
        daemon.post(old if bias else zeroed(rng, old))
        get = feed(daemon, rng, 1, 60, bias=bias)
        assert get.by("finding", "finding").keys() & {"bias", "low_r2"} == ({"bias"} if bias else set())


def test_slow_labels_count_as_much_as_quick_ones(offline):
    daemon, rng = offline(), seeded()
    for _ in range(90):
        daemon.post(rows(rng, 50, bias=-1, time=now(daemon) - DAY) + rows(rng, 50, bias=1, time=now(daemon)))
        daemon.wait("1m")
    assert (daemon.metrics()("bias_alarm_ready"), daemon.metrics()("bias_alarm")) == (1, 0)


def test_a_test_record_before_a_stream_that_is_days_behind(offline):
    daemon, rng = offline(), seeded()
    daemon.post(rows(rng, 1))
    daemon.wait("1h")
    assert feed(daemon, rng, 40, 60, lag=3 * DAY)("window_pairs", window="1h") == 4000
    assert feed(daemon, rng, 3, 60, lag=3 * DAY, bias=3)("bias_severity") == 2


def test_live_pairs_after_a_history_are_no_strays(offline):
    daemon, rng = offline(), seeded()
    daemon.post(days_of(rng, START - 30 * DAY, 27, 200))
    daemon.wait("1m")
    assert feed(daemon, rng, 3, 60, count=1)("window_pairs", window="5m") == 3


@pytest.mark.parametrize("hours", [2, 26])
@pytest.mark.parametrize("how", ["it pauses", "its times go back"])
def test_a_lag_that_grows(offline, hours, how):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 40, 60)
    if how == "it pauses":
        daemon.wait(f"{hours}h")
    get = feed(daemon, rng, 15, 60, lag=hours * HOUR)
    assert get("clock_timestamp_seconds") == now(daemon) - hours * HOUR
    assert (get("window_pairs", window="5m"), get("window_pairs", window="30d")) == (400, 5500)
    assert get("window_pairs", window="1h") == (5500 if how == "it pauses" else 1500)
    assert feed(daemon, rng, 3, 60, lag=hours * HOUR, bias=3)("bias_alarm") == 1


def test_the_wall_clock_steps_back(offline):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 40, 60)
    daemon.now -= 600 * SECOND
    get = feed(daemon, rng, 2, 60)
    assert get("clock_timestamp_seconds") == now(daemon) and get("window_pairs", window="1h") == 4200
    feed(daemon, rng, 20, 60)
    daemon.wait("20d")
    assert feed(daemon, rng, 3, 60)("window_pairs", window="5m") == 300


def test_a_second_source_two_days_behind(offline):
    daemon, rng = offline(), seeded()
    for _ in range(30):
        feed(daemon, rng, 1, 30, count=20)
        get = feed(daemon, rng, 1, 30, lag=2 * DAY)
    assert get.by("window", "window_pairs") == {"5m": 80, "1h": 600, "24h": 600, "7d": 3600, "30d": 3600}
    assert (get("late_pairs_total"), get("bias_alarm_ready")) == (0, 1)


@pytest.mark.parametrize("live_pairs", [1, 500])
def test_a_backfill_after_live_pairs(offline, live_pairs):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 1, 120, count=live_pairs)
    history = days_of(rng, START - 120 * DAY, 100, 20) + days_of(rng, START - 20 * DAY, 20, 20, bias=2)
    for start in range(0, len(history), 300):
        daemon.post(history[start : start + 300])
        daemon.wait("1s")
    get = feed(daemon, rng, 1, 120, count=live_pairs, bias=4)
    assert (get("late_pairs_total"), get("bias_alarm_ready"), get("bias_alarm")) == (0, 1, 1)
    assert get("window_pairs", window="7d") == 6 * 20 + 2 * live_pairs


def test_a_history_ordered_by_store(offline):
    daemon, rng = offline("defaults: {segments: [store]}"), seeded()
    for store in range(12):
        healthy = days_of(rng, START - 200 * DAY, 170, store=store)
        daemon.post(healthy + days_of(rng, START - 30 * DAY, 30, store=store, bias=3 * (store == 7)))
        daemon.wait("1s")
    daemon.wait("2m")
    get = daemon.metrics()
    assert (get("late_pairs_total"), get("bias_alarm_ready"), get("window_pairs", window="7d")) == (0, 1, 84)
    assert get.total("segment_bias_alarm_ready") == 12
    assert [store for store, on in get.by("segment", "segment_bias_alarm").items() if on] == ["7"]


def everything_kept(daemon):
    """The windows' scores, and each series' days."""
    samples = daemon.metrics().samples
    kept = {(s.name, *sorted(s.labels.items())): s.value for s in samples if "window" in s.labels}
    saved = daemon.core._engine.saved().monitor
    days = saved.watcher.alarms.days
    for series, key in enumerate(saved.series.keys):
        for slot in range(days.used[series]):
            values = [days.last[slot, series], *days.summaries.values[slot, series]]
            kept |= {(key[1:], slot, field): value for field, value in enumerate(values)}
    return kept


@pytest.mark.parametrize("seed", range(10))
def test_time_windows_and_days_do_not_depend_on_the_order_of_arrival(offline, seed):
    rng = seeded(seed)
    span, lag, count = (
        rng.choice([HOUR, 20 * DAY, 500 * DAY]),
        rng.choice([0, 3 * DAY]),
        rng.choice([80, 3000]),
    )
    ages = [*(lag + span * rng.random(count) ** 2), *(lag * rng.random(rng.integers(5)))]
    records = [
        rows(rng, 1, time=round(START - age, 3), city=str(rng.integers(3)))[0] for age in sorted(ages)[::-1]
    ]
    kept = []
    for order in (range(len(records)), range(len(records) - 1, -1, -1), rng.permutation(len(records))):
        daemon = offline("defaults: {segments: [city], forget_after: 2y}")
        cuts = sorted({0, len(records), *rng.integers(len(records), size=rng.choice([0, 5, 60]))})
        for start, stop in pairwise(cuts):
            daemon.post([records[n] for n in order[start:stop]])
            daemon.core.flush()
        # An input's bins, and what is usual for it, are learned from the values that come first.
        learned = {f"r2monitor_input_{name}" for name in ("drift", "explained_error", "error_share")}
        kept.append({key: value for key, value in everything_kept(daemon).items() if key[0] not in learned})
    assert len(kept[0]) > 100
    assert kept[1] == approx(kept[0], rel=1e-6) and kept[2] == approx(kept[0], rel=1e-6)
