"""Runs the alarm's trials and prints Markdown tables. Exits with 1 if a target is missed."""

import argparse
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.alarm import peers, trials
from benchmarks.alarm import streams as s
from benchmarks.alarm.baselines import baselines_and_quantiles
from benchmarks.alarm.inputs import broken_inputs
from benchmarks.alarm.real_tables import real_residuals
from benchmarks.tables import print_table

STEPS = {0.5: 300, 1: 150, 3: 100}  # the most pairs to detect, by size
CORRELATED = ["AR(1) at 0.9", "AR(1) at 0.99", "runs of 200 share half the variance"]
RARE_EVENTS = "a claim in 200, else 0"
TRIP_SHAPES = [(15, 0.4, 0.3), (20, 0.2, 0.5), (30, 0.5, 0.2)]
HOUR = 3600


class Run:
    def __init__(self, pool, seed, scale):
        self._pool, self._seed, self._scale = pool, seed, scale
        self.rows, self.missed = [], []

    def start(self, streams_of, trial, count, *arguments):
        """Trials with the same `streams_of` see the same streams."""
        rng = np.random.default_rng([self._seed, zlib.crc32(str(streams_of).encode())])
        return self._pool.submit(trial, rng, max(1, round(count * self._scale)), *arguments)

    def call(self, trial, *arguments):
        return self._pool.submit(trial, *arguments)

    def get(self, *arguments):
        return self.start(*arguments).result()

    def check(self, name, result, target="", met=True):
        self.rows.append([name, result, target + ("" if met else ": **missed**")])
        if not met:
            self.missed.append(name)

    def flush(self):
        print_table(["Trial", "Result", "Target"], self.rows)
        self.rows = []


def whole(pairs):
    return f"{pairs:,.0f}" if np.isfinite(pairs) else "missed"


def beside_peers(run, names):
    """False alarms per million pairs, then median pairs to detect."""
    healthy = {
        name: [run.start(name, trials.false_alarms, 600, noise)]
        + [run.start(name, peers.false_alarms, 600, peer, noise) for peer in names]
        for name, noise in s.HEALTHY.items()
    }
    rows = [[name, *(f"{job.result():.3g}" for job in jobs)] for name, jobs in healthy.items()]
    print_table(["False alarms per million pairs", "r2monitor", *names], rows)
    rates = {name: jobs[0].result() for name, jobs in healthy.items()}
    for name, rate in (
        (RARE_EVENTS, rates.pop(RARE_EVENTS)),
        ("the worst of the others", max(rates.values())),
    ):
        run.check(f"False alarms per million pairs: {name}", f"{rate:.2g}", "0.1", rate <= 0.1)
    rows = []
    for size, target in STEPS.items():
        others = [run.start(size, peers.step, 300, peer, size) for peer in names]
        own = run.get(size, trials.step, 300, size)
        rows.append([f"{size}σ", whole(own["detect"]), *(whole(job.result()) for job in others)])
        run.check(f"{size}σ: pairs to detect", whole(own["detect"]), str(target), own["detect"] <= target)
        run.check(f"{size}σ: pairs to clear", whole(own["clear"]), "500", own["clear"] <= 500)
        run.check(
            f"{size}σ: faults with exactly one alarm", f"{own['single']:.1%}", "all", own["single"] == 1
        )
    print_table(["Median pairs to detect", "r2monitor", *names], rows)


def other_streams(run):
    for name, target in (("AR(1) at 0.9", 2000), ("AR(1) at 0.99", 4000)):
        delay = run.get(name, trials.step, 300, 1, s.HEALTHY[name])["detect"]
        run.check(f"1σ on {name}: pairs to detect", whole(delay), whole(target), delay <= target)
    for name, bias, sd in (("A 0.5σ bias from the first pair", 0.5, 1), ("A constant residual", 1, 0)):
        share = run.get(name, trials.share_that_fires, 100, bias, sd)
        run.check(f"{name}: found", f"{share:.0%}", "all", share == 1)
    share = run.get("inside", trials.share_that_fires, 600, 0.15)
    run.check("A steady 0.15σ: streams that fire", f"{share:.1%}", "5%", share <= 0.05)
    share = run.get("scale", trials.unchanged_by_scale, 100)
    run.check("Values scaled by 1e±9: same alarms", f"{share:.0%}", "all", share == 1)
    jobs = {
        "Lognormal weights": run.start("weights", trials.weighted_false_alarms, 600),
        "200 pairs a day": run.start("slow", trials.slow_false_alarms, 600),
    } | {
        f"{n}, a million pairs long": run.start(f"long {n}", trials.long_run_false_alarms, 600, s.HEALTHY[n])
        for n in CORRELATED
    }
    for name, job in jobs.items():
        run.check(f"{name}: false alarms per million", f"{job.result():.2g}", "0.1", job.result() <= 0.1)
    plain = run.get("sentinel", trials.step, 300, 1)["detect"]
    for when, offsets in (
        ("just before", (-500, 0)),
        ("at the start of", (0, 100)),
        ("during", (100, 19_000)),
    ):
        own = run.get("sentinel", trials.step_with_sentinel, 300, offsets)
        result = f"{own['detect'] / plain:.1f}× the delay; one alarm in {own['single']:.1%}"
        met = own["detect"] <= 2 * plain and own["single"] == 1
        run.check(f"A 1,000σ label {when} a 1σ fault", result, "2×; all", met)


def real_traffic(run):
    cycles = [(per_second, amplitude) for per_second in (50, 5000) for amplitude in (0.3, 0.5)]
    for fault, name, limit in (
        (0, "alone", 0),
        (0.4, "with 0.4σ on top", 24 * HOUR),
        (1.5, "with 1.5σ on top", 900),
    ):
        jobs = [run.start((cycle, fault), trials.daily_cycle, 20, *cycle, fault) for cycle in cycles]
        pages = {count for job in jobs for count in job.result()["pages"]}
        earliest, slowest = (
            min(j.result()["earliest"] for j in jobs),
            max(j.result()["slowest"] for j in jobs),
        )
        result = f"{' or '.join(map(str, sorted(pages)))} pages a run"
        if fault:
            met = pages == {1} and earliest > 0 and slowest <= limit
            run.check(
                f"Daily cycle {name}",
                f"{result}, within {slowest / 60:,.0f} min",
                f"1, within {limit // 60:,} min",
                met,
            )
        else:
            run.check(f"Daily cycle {name}, 14 days", result, "0", pages == {0})
    traffic = [(shape, rate, hours) for shape in TRIP_SHAPES for rate, hours in ((2, 30), (10, 24), (100, 2))]
    jobs = [run.start(one, trials.launch_and_retirement, 10, one[1], one[2], one[0]) for one in traffic]
    fired, paged, runs = (sum(job.result()[key] for job in jobs) for key in ("fired", "paged", "runs"))
    run.check(
        "Launch and retirement", f"{fired} of {runs} runs fired; {paged} paged", "none pages", paged == 0
    )
    for healthy in (0, 10):
        runs = run.get(("nightly", healthy), trials.nightly_loads, 100, 3, healthy, healthy + 5)
        slowest = max(nights[0] - healthy if nights else np.inf for nights in runs)
        run.check(
            f"Nightly loads, 3σ after {healthy} nights", f"fires by biased load {slowest}", "2", slowest <= 2
        )
    runs = run.get("nightly", trials.nightly_loads, 100, 0, 0, 365)
    run.check("Nightly loads, healthy for a year", f"{sum(map(len, runs))} alarms in {len(runs)} runs")
    weekly = run.get("segments", trials.segment_false_alarms, 5000, 14)
    run.check("5,000 segments, 14 days: false alarms a week", f"{weekly:g}", "under 1", weekly < 1)


def interval_and_drift(run):
    rows = []
    for name, noise in s.HEALTHY.items():
        judged = name in ("normal", "Student t(3)", *CORRELATED)
        coverage = [
            run.start(name, trials.interval_coverage, 2000, noise, length)
            for length in (s.PAIRS, 5000) * (judged or name == "lognormal")
        ]
        events = run.get(name, trials.drift_false_events, 100, noise)
        rows.append([name, *([f"{job.result():.1%}" for job in coverage] or ["", ""]), f"{events:.3g}"])
        if judged:
            share = min(job.result() for job in coverage)
            run.check(f"R² interval on {name}: coverage", f"{share:.1%}", "92%", share >= 0.92)
    print_table(
        ["Residuals", "Interval covers, 50,000 pairs", "5,000 pairs", "Drift events per million pairs"], rows
    )
    for factor, name in ((2, "doubled"), (0.5, "halved")):
        run.check(f"Drift: pairs to find a {name} σ", whole(run.get(name, trials.drift_delay, 100, factor)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=20270101, help="the method was tuned on seeds below 10")
    parser.add_argument("--scale", type=float, default=1, help="of the number of streams")
    parser.add_argument("--no-peers", action="store_true", help="they take most of the time")
    parser.add_argument(
        "--only", choices=["real", "made-up", "inputs", "baselines"], help="one group of trials"
    )
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes) as pool:
        run = Run(pool, options.seed, options.scale)
        if options.only in (None, "inputs"):
            broken_inputs(run)
        if options.only in (None, "baselines"):
            baselines_and_quantiles(run)
        if options.only in (None, "real"):
            real_residuals(run, not options.no_peers)
        if options.only in (None, "made-up"):
            beside_peers(run, [] if options.no_peers else list(peers.PEERS))
            for part in (other_streams, real_traffic, interval_and_drift):
                part(run)
        run.flush()
    sys.exit(bool(run.missed))


if __name__ == "__main__":
    main()
