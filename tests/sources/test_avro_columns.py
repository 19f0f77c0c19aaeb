"""Avro that is read by the column gives what fastavro's records give as JSON."""

import random
import uuid

import fastavro
import pytest

from r2monitor.config.load import parse_config
from r2monitor.decode.decoder import Decoder
from r2monitor.decode.payload import Messages
from r2monitor.sources.avro import Schemas
from tests.support.brokers import avro
from tests.support.offline import START

NOW = START * 10**6
COUNT = 2000
LONGS = [0, 1, -1, 63, 64, -65, 2**31, 2**53 + 1, -(2**61)]
TEXTS = ["", "a", " a", "null", "NaN", "7", "7.0", "-1e3", "é", "true", "x" * 200, "2026-01-01"]
PLAIN = {
    "double": lambda rng: rng.choice([rng.gauss(0, 9), 7.0, 1e200, float("nan"), float("inf")]),
    "float": lambda rng: rng.gauss(0, 9),
    "long": lambda rng: rng.choice(LONGS),
    "int": lambda rng: rng.randrange(-300, 300),
    "string": lambda rng: rng.choice(TEXTS),
    "boolean": lambda rng: rng.random() < 0.5,
}
KINDS = [
    *PLAIN.items(),
    ({"type": "string", "logicalType": "uuid"}, lambda rng: str(uuid.UUID(int=rng.getrandbits(128)))),
]
TIMES = [
    ("double", lambda rng: START - rng.random() * 9),
    ("long", lambda rng: START * 1000 - rng.randrange(9999)),
    ("string", lambda rng: rng.choice(["2026-01-01T00:00:00Z", "2025-12-31 10:00", "soon"])),
    ({"type": "long", "logicalType": "timestamp-millis"}, lambda rng: START * 1000 - rng.randrange(9999)),
    ({"type": "long", "logicalType": "timestamp-micros"}, lambda rng: NOW - rng.randrange(9999)),
]
UNWANTED = [
    ("bytes", lambda rng: rng.randbytes(rng.randrange(200))),
    ({"type": "array", "items": "float"}, lambda rng: [1.0] * rng.randrange(300)),
    ({"type": "array", "items": ["null", "long"]}, lambda rng: rng.sample([None, *LONGS], rng.randrange(5))),
    (
        {"type": "map", "values": "string"},
        lambda rng: dict.fromkeys(rng.sample(TEXTS, rng.randrange(4)), "v"),
    ),
    ({"type": "fixed", "name": "Three", "size": 3}, lambda rng: rng.randbytes(3)),
]
CONFIG = """
fields: {prediction: output.value, weight: weight}
defaults: {segments: [region, plan], inputs: [size]}
sources: [{type: kafka, brokers: "127.0.0.1:1", topics: [in], schema_registry: "%s"}]
"""


def record(name, fields):
    schema = {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, (t, _) in fields]}
    return schema, lambda rng: {n: make(rng) for n, (_, make) in fields}


def perhaps_null(rng, kind, make):
    if rng.random() < 0.5:
        return kind, make
    return rng.sample(["null", kind], 2), lambda rng: make(rng) if rng.random() < 0.9 else None


def random_record(rng):
    numbers = [KINDS[0], KINDS[0], *KINDS[:6]]
    output = record("Output", [("note", KINDS[4]), ("value", perhaps_null(rng, *rng.choice(numbers)))])
    plan = (
        {"type": "enum", "name": "Plan", "symbols": ["free", "paid"]},
        lambda rng: rng.choice(["free", "paid"]),
    )
    fields = [(name, rng.choice(KINDS)) for name in ("id", "model", "region", "size")]
    fields += [("label", rng.choice(numbers)), ("weight", rng.choice(numbers)), ("time", rng.choice(TIMES))]
    fields += [("plan", plan), *((f"other{n}", kind) for n, kind in enumerate(UNWANTED))]
    fields = [*rng.sample(fields, len(fields) - 2), ("output", output)]
    rng.shuffle(fields)
    return record("Record", [(name, perhaps_null(rng, *kind)) for name, kind in fields])


def results(decoder, messages):
    batch, columns = decoder.decode(messages, NOW, NOW)
    found = {
        name: one.tolist() if hasattr(one, "tolist") else one.to_list() for name, one in batch.columns.items()
    }
    rejected = {
        (one.reason, row, columns.original(row).strip()) for one in columns.problems for row in one.rows[:20]
    }
    return {
        name: repr(one) for name, one in found.items() if any(v is not None and v == v for v in one)
    }, rejected


def both_ways(registry, schema, bodies, *others):
    """Returns whether they could be read by the column."""
    config = parse_config(CONFIG % registry.url)
    schemas, frame = Schemas(config.sources[0].schema_registry), registry.register(schema)
    messages = schemas.opened(
        Messages(schemas.framed([*(frame + body for body in bodies), *others]), lambda row: {})
    )
    decoder, taken = Decoder(config, config.sources[0]), []

    def fields(wanted):
        taken.append(messages.fields(wanted))
        return taken[-1]

    assert results(decoder, messages._replace(fields=fields)) == results(
        decoder, messages._replace(fields=None)
    )
    return taken[0] is not None


@pytest.mark.parametrize("seed", range(30))
def test_columns_agree_with_json(registry, seed):
    rng = random.Random(seed)
    schema, make = random_record(rng)
    parsed = fastavro.parse_schema(schema)
    assert both_ways(registry, schema, [avro(parsed, make(rng)) for _ in range(COUNT)])


PAIR = record(
    "Pair", [("output", record("Output", [("value", KINDS[1])])), ("label", KINDS[1]), ("id", KINDS[4])]
)


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body[:5],
        lambda body: body[:8] + b"\x01",  # a negative length
        lambda body: body[:8] + b"\xfe" * 8 + b"\x7f",
        lambda body: body[:8] + b"\xff" * 30,
        lambda body: body[:8] + b"\x02\xff",  # not UTF-8
    ],
)
@pytest.mark.parametrize("row", [0, 700, COUNT - 1])
def test_one_damaged_record_is_rejected_alone(registry, damage, row):
    rng, parsed = random.Random(0), fastavro.parse_schema(PAIR[0])
    bodies = [avro(parsed, PAIR[1](rng)) for _ in range(COUNT)]
    bodies[row] = damage(bodies[row])
    assert not both_ways(registry, PAIR[0], bodies)


@pytest.mark.parametrize("other", [None, b"", b'{"label": 1}', b"\0\0\0\0\x63x"])
def test_a_message_without_the_schema_is_read_on_its_own(registry, other):
    rng, parsed = random.Random(0), fastavro.parse_schema(PAIR[0])
    bodies = [avro(parsed, PAIR[1](rng)) for _ in range(200)]
    assert both_ways(registry, PAIR[0], bodies) and not both_ways(registry, PAIR[0], bodies, other)


@pytest.mark.parametrize(
    "output",
    [
        ("string", lambda rng: '{"value": 1.5}'),
        ({"type": "map", "values": "double"}, lambda rng: {"value": rng.random()}),
        record("Output", [("value", (["double", "string"], lambda rng: rng.choice([1.5, "2"])))]),
        record("Output", [("value", ({"type": "array", "items": "double"}, lambda rng: [1.5]))]),
    ],
)
def test_other_shapes_are_read_as_json(registry, output):
    rng, (schema, make) = random.Random(0), record("Pair", [("output", output), ("label", KINDS[1])])
    assert not both_ways(registry, schema, [avro(schema, make(rng)) for _ in range(200)])
