"""What inputs, a baseline and a quantile add to the cost of a file."""

from benchmarks.speed import peers, product
from benchmarks.speed.workload import Workload, settings, write

INPUTS = [f"x{n}" for n in range(10)]


def _with_inputs(work):
    """Seven measurements, a count and two categories."""
    numbers, kinds = (
        work.rng.normal(50, 10, (work.count, 7)).round(2),
        work.rng.integers(40, size=(work.count, 3)),
    )
    for line, own, (count, city, plan) in zip(work.lines(), numbers.tolist(), kinds.tolist(), strict=True):
        values = zip(INPUTS, [*own, count, f'"city{city}"', f'"plan{plan % 4}"'], strict=True)
        yield line[:-2] + "".join(f',"{name}":{value}' for name, value in values) + "}\n"


def measure(run):
    for count in (run.size(100_000), run.size(1_000_000)):
        work = Workload(count, seed=run.seed)
        plain, wide = (
            write(run.folder / "plain.ndjson", work.lines()),
            write(run.folder / "wide.ndjson", _with_inputs(work)),
        )

        def seconds(path, pairs=count, **changes):
            return run.best(product.file_source, run.folder, settings(**changes), [path], pairs, None)

        parsing = (
            run.best(peers.timed, peers.parse_fields, wide, INPUTS)[0]
            - run.best(peers.timed, peers.parse_only, plain)[0]
        )
        allowed, watching = seconds(wide) + 2 * parsing, seconds(wide, defaults={"inputs": INPUTS})
        run.rate(
            f"File, 10 inputs, {count:,} lines",
            count,
            watching,
            "unwatched, plus twice their parsing",
            allowed,
            1,
        )
    clean = seconds(plain)
    run.rate("File, `quantile`", count, seconds(plain, defaults={"quantile": 0.9}), "without", clean)
    columns = {"fields": {"prediction": ["prediction", "x0"]}, "defaults": {"baseline": "x0"}}
    run.rate(
        "File, two columns and a baseline",
        2 * count,
        seconds(wide, 2 * count, **columns),
        "one model",
        2 * clean,
    )
