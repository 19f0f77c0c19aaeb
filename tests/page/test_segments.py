"""Segments: their one ranking, their own views and their past alarms."""

import json

from r2monitor.apps.replay.command import replay_files
from r2monitor.config.load import parse_config
from r2monitor.views.page.status_json import status_json
from tests.page.streams import in_time_order, shops, stream
from tests.support.metrics import ndjson

CONFIG = "defaults: {segments: [shop]}"


def large_and_small_shops():
    """Healthy shops whose errors are 100 times those of the two that break."""
    large = [
        one | {"label": 100 * one["label"], "prediction": 100 * one["prediction"]}
        for one in shops("none", 20, per_minute=10)
    ]
    broken = (stream(fault, per_minute=10, shop=fault) for fault in ("shuffled", "bias"))
    return in_time_order(large, *broken)


def test_every_view_puts_first_the_segments_that_are_worse_than_their_past(offline, show, tmp_path, capsys):
    records, worst = large_and_small_shops(), ["shuffled", "bias"]
    daemon = offline(CONFIG)
    daemon.post(records)
    assert show(daemon).each(".segments bdi")[:2] == worst
    [model] = json.loads(status_json(daemon.view(), {}))["models"]
    assert [one["segment"] for one in model["worst_segments"]] == worst
    ranks = daemon.metrics().find("segment_rank")
    assert {one.labels["segment"]: one.value for one in ranks} == {"shuffled": 1, "bias": 2}

    (tmp_path / "in.ndjson").write_bytes(ndjson(records))
    replay_files(parse_config(CONFIG), [tmp_path / "in.ndjson"], [], False)
    rows = [line.split()[1] for line in capsys.readouterr().out.splitlines() if "all, shop=" in line]
    assert rows[:2] == [f"shop={name}" for name in worst]


def test_no_steady_segment_is_in_trouble_by_chance(offline):
    daemon = offline(CONFIG)
    daemon.post(
        in_time_order(*(stream(per_minute=1, minutes=1 + n % 60, seed=n, shop=n) for n in range(600)))
    )
    assert not daemon.view().snapshot.ranking.in_trouble.any()


def test_segments_can_be_opened_searched_sorted_and_paged(offline, show):
    daemon = offline(CONFIG)
    daemon.post(large_and_small_shops())

    def names(**query):
        return show(daemon, model="default", **query).each(".segments bdi")

    assert len({*names(), *names(page="2")}) == 22
    assert names(find=" SHÜ") == ["shuffled"] and names(find="nothing") == []
    assert names(sort="name")[:2] == ["bias", "s0"] and names(sort="-r2", page="2")[-1] == "shuffled"
    page = show(daemon, 360, model="default", dimension="shop", segment="bias")
    assert "too high" in page.text(".cause") and page.each("path.r2") and not page.each(".segments")
    assert "has no segment shop=x" in show(daemon, model="default", dimension="shop", segment="x").text()


def test_a_cleared_alarm_stays_in_the_history_through_a_restart(offline, show):
    daemon = offline(CONFIG)
    daemon.post(shops("bias", 4, per_minute=60, minutes=90, faulty=(45, 25)))
    daemon.restart()
    assert daemon.metrics()("segment_bias_alarm", model="default", dimension="shop", segment="s3") == 0
    assert "shop=s3" in show(daemon).each(".periods .name")
    page = show(daemon, model="default", dimension="shop", segment="s3")
    assert page.each(".periods .name") == ["shop=s3"] and page.each(".shade")
