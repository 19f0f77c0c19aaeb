"""Kafka and Redis, beside loops that only fetch."""

import io
from contextlib import closing

import fastavro
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from redis import Redis as Client

from benchmarks.speed import peers, product
from benchmarks.speed.workload import Workload, settings
from tests.support.brokers import Kafka, Redis, Registry, avro

MESSAGES = 1_000_000
_PARTITIONS = 8  # the mock cluster keeps 5 MB of each
_FIELDS = {"model": "string", "time": "double", "region": "string", "prediction": "double", "label": "double"}
_SCHEMA = {"type": "record", "name": "Pair", "fields": [{"name": n, "type": t} for n, t in _FIELDS.items()]}


def _batches(address, topic, count):
    consumer = Consumer({"bootstrap.servers": address, "group.id": "peer", "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(_PARTITIONS)])
    while count > 0:
        yield (messages := consumer.consume(10_000, 0.2))
        count -= len(messages)


def consume_loop(address, topic, count):
    return sum(map(len, _batches(address, topic, count)))


def avro_panes(address, topic, count):
    schema = fastavro.parse_schema(_SCHEMA)
    records = (
        fastavro.schemaless_reader(io.BytesIO(message.value()[5:]), schema)
        for messages in _batches(address, topic, count)
        for message in messages
    )
    return peers.panes(
        ((r["model"], r["region"]), r["time"], r["label"], r["prediction"], 1.0) for r in records
    )


def xread_loop(port, stream):
    client, last, count = Client("127.0.0.1", port, protocol=2), "0", 0
    while found := client.xread({stream: last}, count=5000):
        entries = found[0][1]
        last, count = entries[-1][0], count + len(entries)
    return count


def _read(run, work, source, *unused):
    """The source is added to a running daemon, which has loaded its libraries for an `unused` one."""
    with product.daemon(run.folder, settings(sources=list(unused) or [{"type": "http"}])) as daemon:
        before = daemon.rest(0.5)
        daemon.reload(orjson.dumps(settings(sources=[source])).decode())
        seconds = daemon.rest(1.5) - before
        daemon.check(work.count, work.r2())
    return seconds


def kafka(run):
    with closing(Kafka()) as broker, closing(Registry()) as registry:
        work = Workload(run.size(MESSAGES), seed=run.seed)
        broker.create("empty", 1)
        broker.create("pairs", _PARTITIONS)
        broker.send("pairs", [line[:-1].encode() for line in work.lines()])
        bare = run.peer(work.count, consume_loop, broker.address, broker.topic("pairs"), work.count)
        seconds = run.best(_read, run, work, broker.source("pairs"), broker.source("empty", name="unused"))
        run.rate("Kafka", work.count, seconds, "a bare `consume()` loop", bare, 0.5)

        frame, schema = registry.register(_SCHEMA), fastavro.parse_schema(_SCHEMA)
        as_avro = {"format": "avro", "schema_registry": registry.url}
        for count in (run.size(MESSAGES // 4), run.size(MESSAGES)):
            work, topic = Workload(count, seed=run.seed), f"avro{count}"
            broker.create(topic, _PARTITIONS)
            broker.send(topic, [frame + avro(schema, orjson.loads(line)) for line in work.lines()])
            panes = run.peer(work.recent_r2(), avro_panes, broker.address, broker.topic(topic), count)
            sources = broker.source(topic, **as_avro), broker.source("empty", name="unused", **as_avro)
            name = f"Kafka, `format: avro`, {count:,} messages"
            run.rate(name, count, run.best(_read, run, work, *sources), "fastavro and river panes", panes, 3)


def redis(run):
    work = Workload(run.size(MESSAGES), seed=run.seed)
    lines = [line[:-1].encode() for line in work.lines()]
    with closing(Redis(run.folder)) as broker:
        broker.send("json", lines)
        script = """for _, body in ipairs(ARGV) do
            local r = cjson.decode(body)
            redis.call('XADD', 'fields', '*', 'model', r.model, 'time', r.time, 'region', r.region,
                       'prediction', r.prediction, 'label', r.label)
        end"""
        for start in range(0, len(lines), 20_000):
            broker.client.eval(script, 0, *lines[start : start + 20_000])
        for stream, name in (("json", "JSON in one field"), ("fields", "five fields")):
            bare = run.peer(work.count, xread_loop, broker.port, stream)
            seconds = run.best(_read, run, work, broker.source(stream))
            run.rate(f"Redis, {name}", work.count, seconds, "a bare `xread()` loop", bare, 0.5)
