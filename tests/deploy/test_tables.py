"""The dashboards' tables, from a real Prometheus through Grafana's own transformations and formatting."""

import json
import os
import subprocess
import time

import pytest

from tests.deploy.files import dashboards
from tests.deploy.test_end_to_end import filled
from tests.page.streams import stream
from tests.support.live import ROOT, eventually, need, prometheus

MODULES = ROOT / ".venv/grafana/node_modules"


def table_of(name):
    [panel] = [one for one in dashboards()[f"r2monitor-{name}.json"]["panels"] if one["type"] == "table"]
    return panel


def shown(panel, query):
    answers = {
        one["refId"]: query(filled(one["expr"].replace("${model:raw}", "2.0"))) for one in panel["targets"]
    }
    done = subprocess.run(
        [need("node", "Debian's nodejs"), ROOT / "tests/deploy/grafana/table.cjs"],
        input=json.dumps({"panel": panel, "answers": answers}),
        env=os.environ | {"NODE_PATH": str(MODULES)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def test_each_series_is_one_row_and_keeps_its_name(daemon, tmp_path):
    if not MODULES.exists():
        pytest.skip("needs Grafana's table code: run `make grafana`")
    live, now = daemon("defaults: {segments: [zip]}"), time.time()
    records = stream("noise", end=now, model="2.0", zip="02134") + stream(end=now, model="2.0", zip="1e3")
    live.post(sorted(records, key=lambda one: one["time"]) + stream(end=now, model="007"))
    with prometheus(tmp_path, live.port) as query:
        eventually(lambda: query("r2monitor_segment_rank"), 60)
        models, segments = shown(table_of("fleet"), query), shown(table_of("model"), query)
        with_unit = table_of("model")
        with_unit["fieldConfig"]["defaults"]["unit"] = "none"
        assert "2134" in [row["segment"] for row in shown(with_unit, query)]  # so this test would see it

    assert sorted((row["model"], row["State"]) for row in models) == [("007", "OK"), ("2.0", "Low R²")]
    assert list(models[0])[:4] == ["State", "job", "model", "R²"]
    assert sorted((row["segment"], row["State"], row["Rank"]) for row in segments) == [
        ("02134", "In trouble", "1"),
        ("1e3", "No alarm", ""),
    ]
    assert all(0.5 < float(row["R²"]) < 1 for row in models + segments)
