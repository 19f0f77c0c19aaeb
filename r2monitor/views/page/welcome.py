"""The command that sends a first record to this daemon."""

import json
import shlex

from r2monitor.config.schema import Config, overridden

_ANY_HOST = ("0.0.0.0", "::")


def first_request(config: Config) -> list[str]:
    """Its lines; none unless an http source takes whole pairs in plainly named fields."""
    for source in config.sources:
        fields = overridden(config.fields, source.fields)
        record = {fields.first_prediction: 12.5, fields.label: 13.1}
        if source.type != "http" or not all(name and not set(name) & set(".[") for name in record):
            continue
        address = (
            config.listen._replace(host="localhost") if config.listen.host in _ANY_HOST else config.listen
        )
        url = f"http{'s' * bool(config.http.tls)}://{address}/v1/records/{source.name or ''}".rstrip("/")
        token = ['  -H "Authorization: Bearer $TOKEN" \\'] if config.http.token else []
        return [f"curl {shlex.quote(url)} \\", *token, f"  -d {shlex.quote(json.dumps(record))}"]
    return []
