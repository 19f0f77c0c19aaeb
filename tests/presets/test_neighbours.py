"""Messages are read together for speed, but none may change what another becomes."""

import json
import random

import numpy as np
import pytest

from r2monitor.config.load import parse_config
from r2monitor.core.timebase import SECOND
from r2monitor.decode import values as v
from r2monitor.decode.decoder import Decoder
from r2monitor.decode.payload import Messages, Ndjson
from tests.support.brokers import config
from tests.support.offline import START

ANSWERS = [
    1.5,
    "2.5\n",
    "a,b\n1,2\n3,4",
    '{"predictions": [{"score": 3}]}',
    "[" * 2000,
    {"predictions": []},
    {"predictions": [1, 2, 3]},
    {"predictions": [[1, 2]]},
    {"names": ["a", "b"], "ndarray": [[1, 2]]},
    {"names": ["b", "a"], "ndarray": [[1, 2], [3, 4]]},
    {"shape": [2, 2], "values": [1, 2, 3, 4], "names": ["b", "a"]},
    {"shape": [4, 1], "values": [1, 2, 3, 4], "names": ["b", "a"]},
    {"encoding": "BASE64", "data": "NC41"},
    {"encoding": "CSV", "data": "NC41"},
    {"outputs": [{"name": name, "datatype": "FP64", "data": [n]} for n, name in enumerate("ab")]},
    {"x": 1, "y": 2},
]
LINES = [json.dumps({"response": one, "client_request_id": "k"}).encode() + b"\n" for one in ANSWERS]
LINES += [b'{"id": 1, "label": NaN}\n', b'{"id": 1, "label": 2, "model": "m"}\n', b'{"status_code": 503}\n']
LINES += [b"\n", b"{\n", b'{"response": 1, "client_request_id": 1}{"id": 2, "label": 3}\n']


def as_file(lines):
    return Ndjson(b"".join(lines))


def as_messages(lines):
    return Messages(lines, lambda n: {})


@pytest.mark.parametrize("payload", [as_file, as_messages])
@pytest.mark.parametrize("output", [None, "b"])
def test_a_message_gives_the_same_among_thousands_as_alone(payload, output):
    settings = parse_config(config({"type": "http", "format": "mlflow", "output": output}))
    decoder = Decoder(settings, settings.sources[0])

    def by_line(lines):
        records, columns = decoder.decode(payload(lines), START * SECOND, START * SECOND)
        found, owners = [[] for _ in lines], columns.lines()
        for n, row in enumerate(records.origin):
            model = records.model.values[records.model.codes[n]]
            found[owners[row]].append(f"{model} {records.id[n]} {records.prediction[n]} {records.label[n]}")
        for reason, rows in [*((one.reason, one.rows) for one in columns.problems), *columns.skipped.items()]:
            for row in rows:
                found[owners[row]].append(reason)
        return list(map(sorted, found))

    alone = {line: by_line([line])[0] for line in LINES}
    assert not any("internal_error" in found for found in alone.values())
    lines = LINES[:1] * 1200 + random.Random(0).choices(LINES, k=2000)
    assert by_line(lines) == [alone[line] for line in lines]


ODD = [None, "", " 2", "1_0", "1e", "inf", "NaN", "1e999", "0" * 400, True, [1], np.nan, 1e200, 10**400]


@pytest.mark.parametrize("usual", [1.5, 2, "-.5e1", None])
def test_a_column_of_numbers_is_read_as_each_value_is(usual):
    for odd in ODD:
        expected = np.array([v.number(usual), v.number(odd)], float)
        np.testing.assert_array_equal(v.json_numbers([usual, odd]), expected)
