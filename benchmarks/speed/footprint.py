"""What many series cost: scrapes, memory and idling."""

import re
import time

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.speed import peers, product
from benchmarks.speed.workload import START, Workload, settings, write

SEGMENTS = 20_000
_WINDOWS, _BUCKETS = (300, 3600, 86_400), 60


def _fill(run, daemon, segments, models=1):
    """A pair in every bucket of each series' three shortest windows."""
    steps = [n * size // _BUCKETS for size in _WINDOWS for n in range(_BUCKETS)]
    names = [f'"model":"m{n % models}","region":"r{n}"' for n in range(segments)]
    work = Workload(segments, seed=run.seed)
    for number, before in enumerate(sorted(set(steps), reverse=True)):
        values = zip(names, work.prediction.tolist(), work.rng.permutation(work.label).tolist(), strict=True)
        lines = [
            f'{{{name},"time":{START - before},"prediction":{f},"label":{y}}}\n' for name, f, y in values
        ]
        for start in range(0, len(lines), 50_000):
            assert daemon.post("".join(lines[start : start + 50_000]).encode()).status == 200, number
    daemon.save()


def _scrape_seconds(daemon):
    before = daemon.rest(0.2)
    daemon.scrape()
    return daemon.cpu - before


def gauges(path):
    """Only the work of each scrape is timed: setting the gauges, and writing them. No score is computed."""
    registry, families, samples = CollectorRegistry(), {}, []
    for name, text, value in re.findall(r"^(r2monitor_segment_\w+)\{(.*)\} (\S+)$", path.read_text(), re.M):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        if name not in families:
            families[name] = Gauge(name, "", list(labels), registry=registry)
        families[name].labels(**labels)
        samples.append((families[name], tuple(labels.values()), float(value)))
    started = time.process_time()
    for family, labels, value in samples:
        family.labels(*labels).set(value)
    written = generate_latest(registry).count(b"\nr2monitor_")
    return time.process_time() - started, written


def _filled_bytes(run, daemon, segments):
    empty = daemon.memory()
    _fill(run, daemon, segments)
    daemon.rest()
    return (daemon.memory() - empty) / segments


def many_series(run):
    for segments in (run.size(SEGMENTS), run.size(10 * SEGMENTS)):
        name = f"{segments:,} segments"
        with product.daemon(run.folder, settings(defaults={"windows": []})) as daemon:
            bare = _filled_bytes(run, daemon, segments) / 1000
        with product.daemon(run.folder, settings()) as daemon:
            whole = _filled_bytes(run, daemon, segments) / 1000
            each = (whole - bare) / len(_WINDOWS)
            run.limit(f"Memory per series and full time window, {name}", f"{each:.1f} kB", "7 kB", each <= 7)
            run.limit(f"Memory per series with a day's pairs, {name}", f"{whole:.1f} kB")
            seconds, text = run.best(_scrape_seconds, daemon), daemon.scrape()
            run.limit(f"A scrape, {name}", f"{seconds:.2f} s")
            if segments <= SEGMENTS:
                path = write(run.folder / "metrics", [text])
                _, (baseline, count) = run.best(peers.timed, gauges, path)
                assert count == text.count("\nr2monitor_segment_")
                run.rate(f"Scrape, {count:,} series", count, seconds, "prometheus-client", baseline, 5)
            before = daemon.rest()
            time.sleep(10)
            idle = (daemon.cpu - before) / 10
            run.limit(
                f"Idle, {name}",
                f"{idle:.1%} of a core",
                *(("1%", idle < 0.01) if segments <= SEGMENTS else ()),
            )


def many_models(run):
    for models in (run.size(1000), run.size(10_000)):
        with product.daemon(run.folder, {"max_models": models}) as daemon:
            empty, before = daemon.memory(), daemon.cpu
            _fill(run, daemon, models, models)
            filling, memory = daemon.rest() - before, (daemon.memory() - empty) / 1e6
            scrape = run.best(_scrape_seconds, daemon)
            run.limit(
                f"{models:,} models: a day's pairs, memory, a scrape",
                f"{filling:.1f} s, {memory:.0f} MB, {scrape:.2f} s",
            )
