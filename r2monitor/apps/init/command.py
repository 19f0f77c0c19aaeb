"""Reads the start of a sample, and prints a config for it."""

import sys
from itertools import islice

import msgspec

from r2monitor.apps.init.guess import Guess, guess
from r2monitor.apps.init.survey import Column, json_records, survey
from r2monitor.apps.init.template import CHOICES, config_lines, open_settings
from r2monitor.apps.init.trial import marked_presets, try_reading
from r2monitor.apps.replay.inputs import files_for, payloads
from r2monitor.config.schema import Config
from r2monitor.config.urls import is_url, split_url
from r2monitor.core.errors import UserError
from r2monitor.core.paths import look_up, parse_path
from r2monitor.decode.formats.table import found_fields
from r2monitor.decode.payload import Messages, Ndjson, Payload
from r2monitor.decode.presets.catalog import PRESETS, ChangeEvent
from r2monitor.views.words import printable

_HINT = "Name them with --prediction and --label."
_PAYLOADS = 4  # of a few MiB each


def print_config(sample: str, given: dict[str, str | None]) -> None:
    """`given` has the paths that the user has named, by role."""
    first = files_for(Config(), [sample], [])[0][0][0]
    if not (start := list(islice(payloads(first), _PAYLOADS))):
        raise UserError(f"{first}: it is empty.")
    preset, columns, found = _recognised(start, given)
    if not preset and not columns:
        raise UserError(f"{first}: found no record in it, as JSON or under a header.")
    if not preset and not (found.fields.get("prediction") or found.fields.get("label")):
        names = printable(found_fields([one.path for one in columns]))
        raise UserError(f"{first}: no column looks like a prediction or a label. {names} {_HINT}")
    trial = try_reading(start, found.fields, preset)
    followed = sample != "-" and not isinstance(start[0], Messages)  # only `replay` reads Avro files
    path = split_url(sample).shown if is_url(sample) else sample
    lines = config_lines(path if followed else None, preset, columns, found, trial)
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())  # a config is UTF-8 everywhere
    for key in open_settings(trial):
        print(f"{CHOICES[key][0]} Choose {key} in the config.", file=sys.stderr)
    if path != sample:
        print("The URL's options were left out of the config, since they may hold a secret.", file=sys.stderr)


def _recognised(start: list[Payload], given: dict[str, str | None]) -> tuple[str | None, list[Column], Guess]:
    """A format needs no fields, unless it only wraps a table's rows."""
    columns = survey(start[0])
    for name in marked_presets(start[0], [one.path for one in columns]):
        if changes := PRESETS[name].changes:
            columns = survey(_changed_rows(start[0], changes))
            return name, columns, guess(columns, given)
        reads_more = try_reading(start[:1], {}, name).usable > try_reading(start[:1], {}, None).usable
        if reads_more and not any(given.values()):
            return name, [], Guess()
    return None, columns, guess(columns, given)


def _changed_rows(payload: Payload, changes: ChangeEvent) -> Ndjson:
    """A decimal may come as an object with its scale. All that matters here is that it is a number."""
    found = (look_up(one, parse_path(path)) for one in json_records(payload) for path in changes.after)
    rows = [
        {name: 0 if isinstance(value, dict) and "scale" in value else value for name, value in row.items()}
        for row in found
        if isinstance(row, dict)
    ]
    return Ndjson(msgspec.json.Encoder().encode_lines(rows))
