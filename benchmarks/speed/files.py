"""The file source and `replay`, on the standard workload."""

import json
import shutil
from datetime import datetime

import numpy as np
import orjson
from sklearn.metrics import r2_score

from benchmarks.speed import peers, product
from benchmarks.speed.workload import Workload, iso, settings, write
from tests.support.flights import build_flights

PAIRS = 2_000_000
_ROLLING_PAIRS = 300  # five minutes of one region in 1,000


def from_file(run, work, path, config=None, pairs=None, r2=None):
    arguments = run.folder, config or settings(), [path], pairs or work.count, r2 or work.r2()
    return run.best(product.file_source, *arguments)


def plain(run):
    for count, regions in ((PAIRS, 1), (PAIRS, 1000), (PAIRS, 20_000), (PAIRS // 10, 1000)):
        work = Workload(run.size(count), regions, run.seed)
        path = write(run.folder / "pairs.ndjson", work.lines())
        name = f"{regions:,} region{'s' * (regions > 1)}" + ", a tenth of the lines" * (count < PAIRS)
        panes = run.peer(work.recent_r2(), peers.panes_of_file, path)
        ours = {
            "File": from_file(run, work, path),
            "`replay`": run.best(product.replay, run.folder, settings(), [path], work.r2()),
        }
        for interface, seconds in ours.items():
            run.rate(f"{interface}, {name}", work.count, seconds, "river panes", panes, 3)
        if (count, regions) == (PAIRS, 1000):
            right = work.r2(np.flatnonzero(work.region == 0)[-_ROLLING_PAIRS:])
            rolling = run.peer(right, peers.rolling_of_file, path, peers.plain, _ROLLING_PAIRS, ("eta", "r0"))
            for interface, seconds in ours.items():
                run.rate(f"{interface}, {name}", work.count, seconds, "river `Rolling`", rolling, 10)
        if count == PAIRS:
            batch = run.peer(work.recent_r2(), peers.duckdb_batch, path)
            run.rate(f"File, {name}", work.count, ours["File"], "DuckDB, as a batch", batch)


def impure(run):
    work = Workload(run.size(PAIRS), seed=run.seed)
    lines, path = work.lines(), run.folder / "pairs.ndjson"
    clean = from_file(run, work, write(path, lines))
    parsing = run.peer(work.count, peers.parse_only, path)
    run.rate("File, 1,000 regions", work.count, clean, "msgspec, parsing alone", parsing)

    bad = work.rng.random(work.count) < 0.01
    spoil = (lambda line: line[:40] + "\n", lambda line: line.rpartition(":")[0] + ':"n/a"}\n')
    write(path, (spoil[n % 2](line) if bad[n] else line for n, line in enumerate(lines)))
    seconds = from_file(run, work, path, pairs=(~bad).sum(), r2=work.r2(~bad))
    run.rate("File, 1% bad lines", work.count, seconds, "the clean file", clean, 0.77)

    write(
        path, (line.replace(str(t), f'"{iso(t)}"') for line, t in zip(lines, work.time.tolist(), strict=True))
    )
    run.rate("File, ISO times", work.count, from_file(run, work, path), "the clean file", clean, 0.77)

    unused = "".join(f',"feature_{n}":{value}' for n, value in enumerate(["0.25", '"text"', "17"] * 10))
    write(path, (f"{line[:-2]}{unused}}}\n" for line in lines))
    allowed = clean + run.peer(work.count, peers.parse_only, path) - parsing
    baseline = "the clean file, plus parsing them"
    run.rate("File, 30 unused fields", work.count, from_file(run, work, path), baseline, allowed, 1)


def backlog(run):
    """Many files of 2,000 rows, and then the same files on another volume."""
    first = None
    for count in (run.size(500), run.size(2000), run.size(10_000)):
        files = run.folder / "files"
        files.mkdir()
        for number in range(count):
            write(files / f"{number:06}.ndjson", Workload(2000, 10, run.seed, 2000 * number).lines())
        with product.daemon(run.folder, settings()) as running:
            reading = running.take(*sorted(files.iterdir())) / count
            running.check(2000 * count)
            memory = running.memory("VmHWM")
            shutil.copytree(files, running.folder / "moved")
            started, sources = running.rest(), [{"type": "http"}, {"type": "file", "path": "moved/*"}]
            running.reload(json.dumps({"sources": sources} | settings()))
            moving = (running.rest() - started) / count
            running.check(2000 * count)
        shutil.rmtree(files)
        first = first or (reading, moving, memory)
        for name, seconds, few in (("Reading", reading, first[0]), ("Moving", moving, first[1])):
            target = "1.5× the fewest files'"
            run.limit(f"{name} {count:,} files", f"{1000 * seconds:.2f} ms each", target, seconds < 1.5 * few)
        target = "100 MB over the fewest files'"
        run.limit(f"Memory for {count:,} files", f"{memory / 1e6:.0f} MB", target, memory < first[2] + 1e8)


def by_destination(lines):
    for line in lines:
        r = orjson.loads(line)
        yield r["dest"], datetime.fromisoformat(r["time"]).timestamp(), r["label"], r["prediction"], 1.0


def flights(run):
    data = build_flights(run.folder)
    count, config = len(data.table), settings(defaults={"segments": ["dest"]})
    last = data.table[data.table.dest == "ORD"].tail(1000)
    right = r2_score(last.label, last.prediction)
    rolling = run.peer(right, peers.rolling_of_file, data.pairs, by_destination, 1000, "ORD")
    ours = {
        "File": run.best(product.file_source, run.folder, config, [data.pairs], count, None),
        "`replay`": run.best(product.replay, run.folder, config, [data.pairs], data.expected("all")["r2"]),
    }
    for interface, seconds in ours.items():
        run.rate(
            f"{interface}, a year of flights by destination", count, seconds, "river `Rolling`", rolling, 1
        )
