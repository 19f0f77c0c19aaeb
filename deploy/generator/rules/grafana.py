"""Writes alerts as a provisioning file for Grafana's own alerting."""

from deploy.generator.rules.alert import MODEL, WORST_SEGMENT, Alert, Groups, segment_words

_DATASOURCE_UID = "prometheus"


def rule_file(groups: Groups) -> dict[str, object]:
    common = {"orgId": 1, "folder": "r2monitor", "interval": "1m"}
    return {
        "apiVersion": 1,
        "groups": [{"name": name, **common, "rules": list(map(_rule, one))} for name, one in groups.items()],
    }


def _rule(alert: Alert) -> dict[str, object]:
    data, summary = [_query("A", alert.query)], alert.summary.replace("$value", "$values.A.Value")
    # Grafana's templates cannot query. Further queries have A's labels, and never less data than A: one
    # empty query would put the whole rule in the state NoData.
    same = f"0 * ({alert.query})"
    if detail := alert.detail:
        data.append(
            _query("B", f"{same}\n+ on ({MODEL}) group_left () max by ({MODEL}) ({detail.metric})\nor {same}")
        )
        summary += f"{{{{ if $values.B.Value }}}}{detail.words('$values.B.Value')}{{{{ end }}}}"
    if alert.names_segment:
        worst = f"topk by ({MODEL}) (1, {WORST_SEGMENT} == 1)"
        joined = f"{same}\n+ on ({MODEL}) group_left (instance, dimension, segment) {worst}"
        data.append(_query("D", f"{joined}\nor on ({MODEL}) {same}"))
        summary += f"{{{{ if $values.D.Value }}}}{segment_words('$values.D.Labels')}{{{{ end }}}}"
    # As in Prometheus, any series fires, even one whose value is 0.
    fires = _step("C", "__expr__", type="math", expression="is_number($A) || is_inf($A)")
    return {
        "uid": alert.name.lower(),
        "title": alert.name,
        "condition": "C",
        "data": [*data, fires],
        "for": alert.lasting,
        "noDataState": "OK",  # a healthy model returns no series
        "execErrState": "Error",
        "labels": {"severity": alert.severity.replace("$", "$$")},  # or Grafana reads the environment
        "annotations": alert.annotations(summary, "{{ externalURL }}"),
    }


def _query(name: str, query: str) -> dict[str, object]:
    return _step(name, _DATASOURCE_UID, expr=query, instant=True, range=False)


def _step(name: str, datasource: str, **model: object) -> dict[str, object]:
    return {
        "refId": name,
        "datasourceUid": datasource,
        "relativeTimeRange": {"from": 600, "to": 0},
        "model": {"refId": name, **model},
    }
