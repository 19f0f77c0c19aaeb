"""The sql source and buckets, beside loops that only fetch. They need PostgreSQL and SeaweedFS."""

import os
import time
from collections import deque
from contextlib import closing

import orjson
import pyarrow.fs
import sqlalchemy as sa

from benchmarks.speed import product
from benchmarks.speed.workload import Workload, settings
from r2monitor.config.load import parse_config
from r2monitor.sources.bucket.source import BucketSource
from r2monitor.sources.sql.source import SqlSource
from tests.support.bucket import Bucket, Seaweed
from tests.support.databases import Postgres, PostgresServer, Sqlite

ROWS, OBJECTS = 1_000_000, 4000
_QUERY = "SELECT n, 'eta' AS model, time, region, prediction, label FROM pairs"
_IDLE_POLLS = 20


def fetch_loop(url, query):
    with sa.create_engine(url).connect() as connection:
        result = connection.execution_options(stream_results=True).exec_driver_sql(f"{query} ORDER BY n")
        return sum(map(len, result.partitions(10_000)))


def download_loop(environment, url):
    os.environ.update(environment)
    files, top = pyarrow.fs.FileSystem.from_uri(url)
    found = [one for one in files.get_file_info(pyarrow.fs.FileSelector(top, recursive=True)) if one.is_file]
    return sum(len(files.open_input_stream(one.path).read()) for one in found)


def _read(run, work, source):
    """The source is added to a running daemon, which has loaded its libraries for an `_unused` one."""
    with product.daemon(run.folder, settings(sources=[_unused(source)])) as daemon:
        before = daemon.rest(0.5)
        daemon.reload(orjson.dumps(settings(sources=[source | {"every": "1h"}])).decode())
        seconds = daemon.rest(1.5) - before
        daemon.check(work.count, work.r2())
    return seconds


def _unused(source):
    nothing = (
        {"query": "SELECT 0 AS n WHERE 0 = 1"} if "query" in source else {"path": source["path"] + "/none"}
    )
    return source | nothing | {"name": "unused", "every": "1h"}


def _idle_poll(kind, source):
    """The CPU seconds of a poll that finds nothing, between those that go over everything again."""
    polled = kind(parse_config(orjson.dumps({"sources": source})).sources[0], None)
    for _ in range(3):  # a short lookback passes meanwhile
        deque(polled._poll(), 0)
    started = time.process_time()
    for _ in range(_IDLE_POLLS):
        assert not any(piece.payload for piece in polled._poll())
    return (time.process_time() - started) / _IDLE_POLLS


def _report_idle(run, name, kind, few, all_of_them):
    small, large = (run.best(_idle_poll, kind, source) for source in (few, all_of_them))
    result = f"{1000 * large:.1f} ms, against {1000 * small:.1f} ms after a tenth as much"
    run.limit(f"An idle poll, {name}", result, "The same, within 1.5×", large < 1.5 * small)


def sql(run):
    work = Workload(run.size(ROWS), seed=run.seed)
    names = ("time", "region", "prediction", "label", "n")
    rows = [dict(zip(names, row, strict=True)) for row in work.rows(range(work.count))]
    with closing(PostgresServer()) as server:
        for name, database in ("PostgreSQL", Postgres(server)), ("SQLite", Sqlite(run.folder)):
            columns = "n INTEGER PRIMARY KEY, time FLOAT, region TEXT, prediction FLOAT, label FLOAT"
            database.run(f"CREATE TABLE pairs ({columns})")
            database.insert("pairs", rows)
            database.run("ANALYZE")
            bare = run.peer(work.count, fetch_loop, database.url, _QUERY)
            source = database.source(_QUERY, "n")
            run.rate(name, work.count, run.best(_read, run, work, source), "a bare fetch loop", bare, 0.5)
            by_id = run.best(_read, run, work, source | {"fields": {"id": "n"}})
            run.rate(f"{name}, joined by id", work.count, by_id, "a bare fetch loop", bare)
            few = source | {"query": f"{_QUERY} WHERE n < {work.count // 10}"}
            _report_idle(run, name, SqlSource, few, source)
            passed = {"lookback": "1ms"}
            _report_idle(run, f"{name}, once `lookback` has passed", SqlSource, few | passed, source | passed)


def buckets(run):
    with closing(Seaweed(run.folder)) as server:
        os.environ["AWS_ENDPOINT_URL_S3"] = server.endpoint
        environment = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        for count, each in (run.size(100), 10_000), (run.size(OBJECTS), 100):
            bucket, work = Bucket(server), Workload(count * each, seed=run.seed)
            lines = work.lines()
            objects = {
                f"{10 * n // count}/{n // 20:04}/{n:06}.json": "".join(
                    lines[n * each : (n + 1) * each]
                ).encode()
                for n in range(count)
            }
            bucket.put(objects)
            bare = run.peer(sum(map(len, objects.values())), download_loop, environment, bucket.url)
            seconds = run.best(_read, run, work, bucket.source("**"))
            run.rate(f"S3, {each:,} pairs an object", work.count, seconds, "a bare download loop", bare, 0.5)
        few = Bucket(server)
        few.put({key: content for key, content in objects.items() if key.startswith("9/")})
        _report_idle(run, "S3", BucketSource, few.source("**"), bucket.source("**"))
