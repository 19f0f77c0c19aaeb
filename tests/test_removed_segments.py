"""A segment field that is taken out of the config can be put back for a week."""

import pytest

from tests.support.feeds import DAY, days_of, feed, seeded
from tests.support.offline import START

WITHOUT = "defaults: {windows: [90d, 1000]}"
WITH = "defaults: {windows: [90d, 1000], segments: [city]}"


def with_a_biased_city(offline, config=WITH):
    daemon, rng = offline(config), seeded()
    daemon.post(days_of(rng, START - 60 * DAY, 60, 5, city="a", bias=3))
    daemon.post(days_of(rng, START - 60 * DAY, 60, 5, city="b"))
    daemon.wait("2m")
    assert daemon.metrics().by("segment", "segment_bias_alarm") == {"a": 1, "b": 0}
    return daemon, rng


@pytest.mark.parametrize("restart", [False, True])
def test_putting_it_back_restores_windows_and_alarms(offline, restart):
    daemon, rng = with_a_biased_city(offline)
    daemon.reconfigure(WITHOUT)
    if restart:
        daemon.restart()
    get = feed(daemon, rng, 1, DAY, count=10, city="a")
    assert not get.find("segment_window_pairs") and "segment_bias" not in get.by("finding", "finding")
    daemon.reconfigure(WITH)
    assert daemon.metrics().by("segment", "segment_bias_alarm") == {"a": 1, "b": 0}
    get = feed(daemon, rng, 1, 60, count=5, city="b")
    for window in ("90d", "1000"):
        assert get.by("segment", "segment_window_pairs", window=window) == {"a": 300, "b": 305}


@pytest.mark.parametrize(("days", "kept"), [(6, 600), (8, 0)])
def test_it_is_kept_for_a_week(offline, days, kept):
    daemon, _ = with_a_biased_city(offline)
    daemon.reconfigure(WITHOUT)
    daemon.wait(f"{days}d")
    daemon.reconfigure(WITH)
    assert daemon.metrics().total("segment_window_pairs", window="90d") == kept


def test_a_reset_forgets_it_too(offline):
    daemon, _ = with_a_biased_city(offline)
    daemon.reconfigure(WITHOUT)
    daemon.core.reset_model("default", daemon.now)
    daemon.reconfigure(WITH)
    assert not daemon.metrics().find("segment_bias_alarm")


def test_it_gives_way_to_live_segments_at_the_cap(offline):
    daemon, rng = with_a_biased_city(offline, f"max_series: 4\n{WITH}")
    daemon.reconfigure("max_series: 4\ndefaults: {windows: [90d], segments: [shop]}")
    for shop in "xyz":
        feed(daemon, rng, 1, 60, count=5, shop=shop)
    daemon.reconfigure("max_series: 4\ndefaults: {windows: [90d], segments: [shop, city]}")
    assert daemon.metrics().by("segment", "segment_window_pairs") == {"x": 5, "y": 5, "z": 5}
