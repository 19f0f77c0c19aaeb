"""From records to a notification and to every panel, through the real programs."""

import json
import re
import time
from itertools import count
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from tests.deploy.files import GRAFANA_RULES_FILE, RULES_FILE, dashboards, rules
from tests.deploy.stack import alertmanager, webhook
from tests.support.live import eventually, fetch, prometheus

MODEL = 'it\'s "eta" \\ {{ $value }} (v2.*)&é'  # special to PromQL, to templates and to URLs
CONFIG = f"""
sources: [{{type: http}}, {{type: file, path: "*.ndjson"}}]
defaults:
  windows: [5m, 1000]
  segments: [city]
  min_r2: 0.5
  bias: {{block_interval: 1s, block_pairs: 20, tolerance: 0.5}}
models:
  {json.dumps(MODEL)}: {{baseline: shadow}}
  shadow: {{page: false}}
  idle: {{}}
  median: {{quantile: 0.5, min_r2: null}}
"""
VARIABLES = {
    "$job": ".+",
    "$instance": ".+",
    "${model:raw}": MODEL,
    "$window": "5m",
    "$__rate_interval": "1m",
}


class Traffic:
    """Two models predict the same labels, which come apart from the predictions."""

    def __init__(self, daemon):
        self._daemon, self._random, self._ids = daemon, np.random.default_rng(1), count()
        self._time = time.time() - 7200  # behind the clock, so that blocks can be sent faster than they pass

    def send(self, bias=0, blocks=1, collapsed=False):
        records = [{"label": "no number", "prediction": 1}]
        records += [{"model": "median", "label": n, "prediction": 0.5, "time": self._time} for n in (0, 1)]
        for _ in range(blocks):
            self._time += 1
            for truth, noise in self._random.normal([50, 0], [10, 1], (60, 2)).tolist():
                number = next(self._ids)
                prediction = (self._random.normal(50, 10) if collapsed else truth) - bias
                own = {"id": number, "time": self._time, "city": "AB"[number % 2], "prediction": prediction}
                records += [own | {"model": MODEL}, own | {"model": "shadow"}]
                records.append({"id": number, "time": self._time, "label": truth + noise})
        assert self._daemon.post(records).status == 200

    def until(self, condition, **fault):
        def step():
            self.send(**fault)
            return condition()

        return eventually(step, 60)


def dashboard_queries():
    for dashboard in dashboards().values():
        for panel in [one for row in dashboard["panels"] for one in (row, *row.get("panels", []))]:
            model = "median" if "`quantile`" in panel.get("description", "") else MODEL
            for target in panel.get("targets", []):
                name = f"{dashboard['title']}: {panel['title']}: {target['refId']}"
                yield name, target["expr"].replace("${model:raw}", model)
        for variable in dashboard["templating"]["list"][1:]:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield (
                f"{dashboard['title']}: ${label}",
                f"count by ({label}) ({selector}) unless on ({label}) vector(1)",
            )
        for periods in dashboard["annotations"].get("list", []):
            # The bias alarm may pass through severity 1 between two scrapes, and the other need not fire.
            least = r">= \1" if periods["name"].startswith("Bias") else ">= 0"
            yield periods["name"], re.sub(r"== (\d)$", least, periods["expr"])


def filled(expression):
    for name, value in VARIABLES.items():
        expression = expression.replace(name, value)
    return expression


def without_data(query):
    return [
        name
        for name, expression in dashboard_queries()
        if all(series["value"][1] == "NaN" for series in query(filled(expression)))
    ]


def fleet_states(query):
    [table] = [panel for panel in dashboards()["r2monitor-fleet.json"]["panels"] if panel["type"] == "table"]
    rows = [series["metric"] for series in query(filled(table["targets"][0]["expr"]))]
    return sorted((row["State"], row["model"]) for row in rows)


@pytest.fixture
def stack(daemon, tmp_path):
    monitor = daemon(CONFIG)
    with (
        webhook() as (url, received),
        alertmanager(tmp_path, url) as alerting,
        prometheus(tmp_path, monitor.port, rule_files=[str(RULES_FILE)], alerting=alerting) as query,
    ):
        yield Traffic(monitor), query, received


def test_a_bias_pages_once_shows_on_every_panel_and_resolves(stack):
    traffic, query, received = stack

    def sent(receiver):
        return [one for one in received if one["receiver"] == receiver]

    traffic.send(blocks=60)
    traffic.until(lambda: query("count_over_time(r2monitor_bias_alarm_ready[1m]) > 2"))
    assert not query('ALERTS{alertstate="firing"}')

    [page] = traffic.until(lambda: sent("nobody") and sent("page"), bias=5)
    [alert] = page["alerts"]
    assert alert["labels"] == {
        "alertname": "R2MonitorBias",
        "job": "r2monitor",
        "model": MODEL,
        "page": "true",
        "severity": "critical",
    }
    words = r" predicts (\S+) too low: a large or lasting bias\. Its tolerance is 0\.5\."
    words += r" Its worst segment is city=[AB]: (\S+)"
    size, link = re.fullmatch(f"Model {re.escape(MODEL)}{words}", alert["annotations"]["summary"]).groups()
    assert float(size) == pytest.approx(5, abs=0.5)
    assert b'</bdi> <span class="muted">of</span>' in fetch(link).body  # the segment's own view
    assert parse_qs(urlsplit(alert["annotations"]["dashboard_url"]).query)["var-model"] == [MODEL]
    assert sent("nobody")[0]["commonLabels"]["model"] == "shadow"

    assert without_data(query) == []
    assert fleet_states(query) == [
        ("01 Severe bias", MODEL),
        ("01 Severe bias", "shadow"),
        ("15 Waiting", "idle"),
        ("16 Cannot tell yet", "median"),
    ]
    value, detail, segment, _ = (
        step["model"].get("expr") for step in rules(GRAFANA_RULES_FILE, "title")["R2MonitorBias"]["data"]
    )
    assert len(query(f"({value}) and ({detail}) == 0.5")) == 2  # Grafana pairs them by equal labels
    assert [one["metric"]["dimension"] for one in query(segment)] == ["city"] * 2

    traffic.until(lambda: len(sent("page")) > 1)
    assert [one["status"] for one in sent("page")] == ["firing", "resolved"]
    assert not sent("ticket")


def test_a_collapse_during_a_bias_page_is_a_new_notification_and_resolves_nothing(stack):
    traffic, query, received = stack

    def pages():
        return [one for one in received if one["receiver"] == "page"]

    traffic.send(blocks=60)
    traffic.until(pages, bias=5)
    traffic.until(lambda: pages()[1:], bias=5, collapsed=True)
    traffic.send(bias=5, blocks=200, collapsed=True)
    scrapes = float(query("max(count_over_time(up[1h]))")[0]["value"][1])
    traffic.until(lambda: query(f"count_over_time(up[1h]) > {scrapes + 8}"), bias=5, collapsed=True)
    told = [{(one["labels"]["alertname"], one["status"]) for one in page["alerts"]} for page in pages()]
    bias, collapse = ("R2MonitorBias", "firing"), ("R2MonitorLowR2", "firing")
    assert told == [{bias}, {bias, collapse}]
