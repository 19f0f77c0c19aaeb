"""Writes alerts as a Prometheus rule file."""

from deploy.generator.rules.alert import MODEL, WORST_SEGMENT, Alert, Groups, segment_words

_NAMES = MODEL.split(", ")
_OWN = "{" + ",".join(f"{name}=%q" for name in _NAMES) + "}"  # %q keeps any model's name a string


def rule_file(groups: Groups) -> dict[str, object]:
    return {"groups": [{"name": name, "rules": list(map(_rule, alerts))} for name, alerts in groups.items()]}


def _rule(alert: Alert) -> dict[str, object]:
    summary = alert.summary
    if detail := alert.detail:
        summary += _lookup(f"max({detail.metric}{_OWN})", detail.words(".Value"))
    if alert.names_segment:
        summary += _lookup(f"topk(1, {WORST_SEGMENT}{_OWN} == 1)", segment_words(".Labels"))
    return {
        "alert": alert.name,
        "expr": alert.query,
        "for": alert.lasting,
        "labels": {"severity": alert.severity},
        "annotations": alert.annotations(summary, "/"),
    }


def _lookup(query: str, words: str) -> str:
    labels = " ".join(f"$labels.{name}" for name in _NAMES)
    return f'{{{{ range printf "{query}" {labels} | query }}}}{words}{{{{ end }}}}'
