"""What a competent user would write instead. Each returns R² over the last five minutes, unless it says."""

import gc
import sqlite3
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context

import duckdb
import msgspec
import orjson
from river import metrics, stats, utils

from benchmarks.speed.workload import PEER_WINDOW

PANES = PEER_WINDOW // 10


def timed(peer, *arguments):
    """The CPU seconds that it takes in a process of its own, with the collector off, and its answer."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_timed, peer, *arguments).result()


def _timed(peer, *arguments):
    gc.disable()
    started = time.process_time()
    answer = peer(*arguments)
    return time.process_time() - started, answer


def plain(lines):
    """A reader yields each pair's series, time, label, prediction and weight."""
    for line in lines:
        r = orjson.loads(line)
        yield (r["model"], r["region"]), r["time"], r["label"], r["prediction"], 1.0


def panes(pairs):
    """river's Var in hand-made panes of 10 s: the fastest streaming peer."""
    kept, newest = {}, 0
    for series, seconds, label, prediction, weight in pairs:
        number = seconds // 10
        if number > newest:
            newest = number
            kept = {old: pane for old, pane in kept.items() if old > number - PANES}
        pane = kept.get(number)
        if pane is None:
            pane = kept[number] = {}
        both = pane.get(series)
        if both is None:
            both = pane[series] = stats.Var(0), stats.Var(0)
        both[0].update(label, weight)
        both[1].update(label - prediction, weight)
    return _pooled_r2([both for n, pane in kept.items() if n > newest - PANES for both in pane.values()])


def _pooled_r2(variances):
    weight = sum(labels.n for labels, _ in variances)
    mean = sum(labels.n * labels.mean.get() for labels, _ in variances) / weight
    tss = sum(labels.n * (labels.get() + (labels.mean.get() - mean) ** 2) for labels, _ in variances)
    return 1 - sum(errors.n * (errors.get() + errors.mean.get() ** 2) for _, errors in variances) / tss


def panes_of_file(path, reader=plain):
    with path.open("rb") as lines:
        return panes(reader(lines))


def rolling_of_file(path, reader, size, asked):
    """river's Rolling R2 and Var, over each series' last pairs. Returns the R² of the one asked for."""
    series_of = defaultdict(lambda: (utils.Rolling(metrics.R2(), size), utils.Rolling(stats.Var(), size)))
    with path.open("rb") as lines:
        for series, _, label, prediction, _ in reader(lines):
            r2, residuals = series_of[series]
            r2.update(label, prediction)
            residuals.update(label - prediction)
    return series_of[asked][0].get()


def duckdb_batch(path):
    """The practical limit: one query, on one thread."""
    columns = "{model: 'TEXT', time: 'DOUBLE', region: 'TEXT', prediction: 'DOUBLE', label: 'DOUBLE'}"
    query = f"""
        WITH panes AS (
            SELECT floor(time / 10) AS pane, count(*) AS n, avg(label) AS mean, var_pop(label) AS variance,
                   avg(label - prediction) AS bias, var_pop(label - prediction) AS spread
            FROM read_ndjson(?, columns = {columns}) GROUP BY model, region, pane),
        recent AS (SELECT * FROM panes WHERE pane > (SELECT max(pane) FROM panes) - {PANES}),
        pooled AS (SELECT sum(n * mean) / sum(n) AS centre FROM recent)
        SELECT 1 - sum(n * (spread + bias ^ 2)) / sum(n * (variance + (mean - centre) ^ 2))
        FROM recent, pooled"""
    return duckdb.connect(config={"threads": 1}).execute(query, [str(path)]).fetchone()[0]


class _Row(msgspec.Struct, gc=False):
    model: str
    time: float
    region: str
    prediction: float
    label: float


def parse_only(path, row=_Row):
    """The quickest parser alone. Returns the number of records."""
    decoder, count = msgspec.json.Decoder(row), 0
    with path.open("rb") as file:
        while piece := file.read(128 * 1024) + file.readline():
            count += len(decoder.decode_lines(piece))
    return count


def parse_fields(path, names):
    """The same, for records with these further fields."""
    row = msgspec.defstruct("Row", names, bases=(_Row,), gc=False)
    return parse_only(path, row)


def halves(lines):
    """A join's reader yields the id, the series, the time, and either the label or the prediction."""
    for line in lines:
        r = orjson.loads(line)
        yield r["id"], r.get("region"), r["time"], r.get("label"), r.get("prediction")


def sqlite_join(database, paths, reader=halves):
    """A batched join that remembers matched ids, so that a repeat does not count. It feeds `panes`."""
    db = sqlite3.connect(database)
    db.executescript(
        """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536;
        CREATE TABLE IF NOT EXISTS ids (id TEXT PRIMARY KEY, series, time, prediction, matched)
        WITHOUT ROWID"""
    )
    pairs = []
    for path in paths:
        with path.open("rb") as lines:
            records = reader(lines)
            while batch := list(islice(records, 10_000)):
                with db:
                    pairs += _join_batch(db, batch)
    db.close()
    return panes(pairs) if pairs else None


def _join_batch(db, batch):
    predictions = [(key, series, seconds, f) for key, series, seconds, _, f in batch if f is not None]
    db.executemany("INSERT OR IGNORE INTO ids VALUES (?, ?, ?, ?, 0)", predictions)
    labels = {key: (seconds, label) for key, _, seconds, label, _ in batch if label is not None}
    marks = ",".join("?" * len(labels))
    query = f"UPDATE ids SET matched = 1 WHERE id IN ({marks}) AND NOT matched RETURNING *"
    return [
        (series, max(seconds, labels[key][0]), labels[key][1], prediction, 1.0)
        for key, series, seconds, prediction, _ in db.execute(query, list(labels))
    ]
