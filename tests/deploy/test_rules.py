"""`promtool test rules` on the committed rule file."""

import json
import re

import pytest

from tests.deploy.files import RULES_FILE, rules, succeeds
from tests.deploy.rule_cases import CASES, HEALTHY

RULES = rules()


def input_series(case):
    for selector, values in (HEALTHY | case.series).items():
        name, _, matchers = selector.partition("{")
        labels = {"job": "r2monitor"} | dict(re.findall(r'(\w+)="([^"]*)"', matchers))
        if values is None:
            continue
        for replica in [labels["instance"]] if "instance" in labels else case.replicas:
            own = ",".join(
                f'{key}="{value}"' for key, value in (labels | {"instance": replica}).items() if value
            )
            yield {
                "series": f"{'' if name == 'up' else 'r2monitor_'}{name}{{{own}}}",
                "values": values.strip() if isinstance(values, str) else f"{values}x300",
            }


def expected(name, fires):
    def label(found):
        return fires.labels.get(found[1], "")

    written = RULES[name]["annotations"]
    link = re.sub(r"\{\{ with \$labels\.(\w+) .*? end \}\}", label, written["dashboard_url"])
    return {
        "exp_labels": fires.labels | {"severity": fires.severity},
        "exp_annotations": written | {"summary": fires.summary, "dashboard_url": link},
    }


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_exactly_these_alerts_fire(case, tmp_path):
    checks = [
        {
            "eval_time": f"{round(case.hours * 60)}m",
            "alertname": name,
            "exp_alerts": [expected(name, one) for one in case.fires if name == f"R2Monitor{one.alert}"],
        }
        for name in RULES
    ]
    test = {"interval": case.step, "input_series": list(input_series(case)), "alert_rule_test": checks}
    file = tmp_path / "test.yaml"
    file.write_text(
        json.dumps({"rule_files": [str(RULES_FILE)], "evaluation_interval": case.step, "tests": [test]})
    )
    succeeds("promtool", "test", "rules", file)


def test_every_alert_fires_in_some_case():
    assert {f"R2Monitor{one.alert}" for case in CASES.values() for one in case.fires} == set(RULES)
