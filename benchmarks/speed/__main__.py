"""Measures each path beside its baseline, checks the answers, and prints Markdown tables.

Needs Linux, redis-server, PostgreSQL and SeaweedFS. Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import brokers, client, features, files, footprint, http, joins, polled, shapes, soak
from benchmarks.speed.run import Run
from benchmarks.tables import print_table

PARTS = {
    "files": files.plain,
    "impure": files.impure,
    "backlog": files.backlog,
    "flights": files.flights,
    "shapes": shapes.measure,
    "features": features.measure,
    "http": http.measure,
    "kafka": brokers.kafka,
    "redis": brokers.redis,
    "sql": polled.sql,
    "buckets": polled.buckets,
    "client": client.measure,
    "join": joins.random_ids,
    "presets": joins.presets,
    "series": footprint.many_series,
    "models": footprint.many_models,
    "pathway": joins.beside_pathway,
    "soak": soak.measure,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--scale", type=float, default=1, help="of the number of records")
    parser.add_argument("--repeats", type=int, default=3, help="the best counts, on both sides")
    parser.add_argument("--seed", type=int, default=20270101)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    run = Run(None, options.scale, options.repeats, options.seed)
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory(prefix="r2monitor-speed-") as folder:
            run.folder = Path(folder)
            PARTS[name](run)
    print_table(["Path", "r2monitor", "Baseline", "Its rate", "Ratio", "Target"], run.rates)
    print_table(["Measure", "Result", "Target"], run.limits)
    sys.exit(bool(run.missed))


if __name__ == "__main__":
    main()
