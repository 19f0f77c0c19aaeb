"""The time that the daemon was down is no silence of a stream's."""

import pytest

from tests.support.feeds import feed, seeded


def findings(daemon):
    return daemon.metrics().by("finding", "finding").keys() & {"bias", "no_labels"}


@pytest.fixture
def paging(offline):
    daemon, rng = offline(), seeded()
    feed(daemon, rng, 40, 60)
    feed(daemon, rng, 15, 60, bias=3)
    return daemon


@pytest.mark.parametrize("crash", [False, True])
def test_only_the_time_that_it_listened_counts(paging, crash):
    for _ in range(2):
        paging.restart(crash=crash, down="2d")
        paging.wait("1m")
        assert findings(paging) == {"bias"}
    paging.wait("35h")
    assert findings(paging) == {"bias"}
    paging.wait("2h")
    assert findings(paging) == {"no_labels"}


def test_an_episode_goes_on_when_pairs_return(paging):
    [before] = paging.view().snapshot.models[0].periods[:1]
    paging.restart(down="2d")
    feed(paging, seeded(1), 3, 60, bias=3)
    after = paging.view().snapshot.models[0].periods
    assert before.episode.start in [one.episode.start for one in after]
    assert [one.end for one in after] == [None] * len(after)
    paging.wait("5d")
    assert findings(paging) == {"no_labels"}


@pytest.mark.parametrize("crash", [False, True])
def test_a_restart_does_not_hide_a_silence(offline, crash):
    daemon = offline()
    feed(daemon, seeded(), 5, 60)
    daemon.wait("2d")
    daemon.wait("10m")
    daemon.restart(crash=crash, down="1h")
    assert findings(daemon) == {"no_labels"}


@pytest.mark.parametrize("crash", [False, True])
def test_predictions_are_missed_only_while_it_listens(offline, crash):
    daemon = offline("defaults: {expect_predictions_every: 10m}")

    def missed():
        return "no_predictions" in daemon.metrics().by("finding", "finding")

    daemon.post([{"id": 1, "prediction": 1}])
    daemon.restart(crash=crash, down="2h")
    daemon.wait("9m")
    assert not missed()
    daemon.wait("2m")
    assert missed()
    daemon.restart(crash=crash, down="2h")
    assert missed()
    daemon.post([{"id": 2, "prediction": 1}])
    daemon.wait("11m")
    assert missed()
