"""The generated files are current, and agree with the daemon and the docs."""

import re

import pytest

from deploy.generator.files import generated_files
from r2monitor.views.families import FAMILIES, PREFIX
from tests.deploy.files import DEPLOY, GRAFANA_RULES_FILE, dashboards, read_yaml, rules
from tests.support.live import ROOT

GENERATED = generated_files()


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_a_generated_file_is_current_and_reads_only_real_metrics(path):
    assert path.read_text(encoding="utf-8") == GENERATED[path], "run `make generate`"
    assert set(re.findall(rf"{PREFIX}(\w+)", GENERATED[path])) <= {*FAMILIES, "label_delay_seconds_bucket"}


def test_every_alert_has_a_runbook_and_a_dashboard():
    headings = re.findall(r"^## (R2Monitor\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    assert headings == list(rules())
    for name, rule in rules().items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbooks.md#{name.lower()}"
        uid = re.match(r"/d/([\w-]+)", rule["annotations"]["dashboard_url"])[1]
        assert dashboards()[f"{uid}.json"]["uid"] == uid


def test_grafana_has_the_same_alerts_in_a_form_that_it_provisions():
    provisioned, originals = rules(GRAFANA_RULES_FILE, "title"), rules()
    [datasource] = read_yaml(DEPLOY / "grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    assert provisioned.keys() == originals.keys()
    for name, rule in provisioned.items():
        steps = {step["refId"]: step for step in rule["data"]}
        assert (steps["A"]["model"]["expr"], rule["for"]) == (originals[name]["expr"], originals[name]["for"])
        assert steps.pop(rule["condition"])["datasourceUid"] == "__expr__"
        assert {step["datasourceUid"] for step in steps.values()} == {datasource["uid"]}
        assert re.fullmatch(r"[\w-]{1,40}", rule["uid"])
        assert rule["noDataState"] == "OK"
        assert "$" not in rule["labels"]["severity"].replace("$$", "")
        # There, $value is a sentence, and a template cannot query.
        summary = rule["annotations"]["summary"]
        assert not re.search(r"\$value\b|\| query", summary)
        # Nor is a missing label empty there, but "<no value>".
        assert not re.search(r"(?<!with )\$labels", rule["annotations"]["dashboard_url"])
        assert set(re.findall(r"\$values\.(\w+)", summary)) <= steps.keys()


@pytest.mark.parametrize("name", dashboards())
def test_panels_follow_grafanas_conventions(name):
    dashboard = dashboards()[name]
    variables = {variable["name"]: variable for variable in dashboard["templating"]["list"]}
    assert variables["datasource"]["type"] == "datasource"
    assert (
        max(panel["gridPos"]["y"] + panel["gridPos"]["h"] for panel in dashboard["panels"]) <= 48
    )  # two screens
    assert variables["job"]["multi"] and variables["instance"]["multi"]
    for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
        assert panel["title"] and panel["description"]
        assert ("unit" in panel["fieldConfig"]["defaults"]) == (panel["type"] != "table")
        assert panel["datasource"]["uid"] == "${datasource}"
        for query in (target["expr"] for target in panel["targets"]):
            assert not re.search(r'r2monitor_\w+\b(?!\{job=~"\$job", instance=~"\$instance")', query)
            assert set(re.findall(r"\[(.*?)\]", query)) <= {"$__rate_interval"}
