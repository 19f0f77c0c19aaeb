"""The interval on skill, and the alarm on a quantile's coverage, on real residuals."""

import json

import numpy as np

from benchmarks.alarm import real
from benchmarks.alarm.drive import Bench
from benchmarks.alarm.histories import HELD_OUT, TUNED_ON, history
from benchmarks.tables import print_table

WINDOWS = ["24h", "7d", "30d"]
_ENDS = 40  # days between two looks, so that no two windows overlap


def _stretches(rng, name, days):
    """Two models' residuals at the same times. Each has a real stretch's weather, and they share some."""
    stream = real.healthy(rng, history(name), days)
    others = (np.resize(real.healthy(rng, history(name), days).residual, len(stream.residual)) for _ in "ab")
    return stream, *(0.6 * stream.residual + 0.8 * one for one in others)


def skills(rng, runs, name):
    """By window, the bounds at each look."""
    found = {window: [] for window in WINDOWS}
    for _ in range(runs):
        stream, own, rival = _stretches(rng, name, 10 * _ENDS)
        bench = Bench(json.dumps({"defaults": {"windows": WINDOWS}, "models": {"0": {"baseline": "1"}}}))
        for rows in np.split(
            np.arange(len(own)), stream.seconds.searchsorted(np.arange(1, 10) * _ENDS * real.DAY)
        ):
            label = stream.prediction[rows]
            bench.pairs(0, stream.seconds[rows], label, label - own[rows], rival=label - rival[rows])
            for skill in bench.snapshot().models[0].skills:
                found[skill.window].append((skill.lower, skill.upper))
    return {window: np.array(own)[~np.isnan(own).any(axis=1)] for window, own in found.items()}


def days_to_tell(rng, runs):
    """The rival has a further error for each destination and day, which makes its RMSE a tenth higher."""
    flights, found = history("air time"), []
    for _ in range(runs):
        day = (flights.seconds - flights.seconds.min()) // real.DAY
        day -= rng.integers(day.max() - 60)
        rows, day = flights[day.between(0, 59)], day[day.between(0, 59)].to_numpy()
        label, prediction = rows.label.to_numpy(), rows.prediction.to_numpy()
        size = np.sqrt(np.mean((label - prediction) ** 2) * (1.1**2 - 1))
        rival = prediction + rng.normal(0, size, (60, 128))[day, rows.dest.cat.codes]
        bench = Bench('{"defaults": {"windows": ["30d"]}, "models": {"0": {"baseline": "1"}}}')
        for today in range(60):
            own = day == today
            bench.pairs(0, rows.seconds[own], label[own], prediction[own], rival=rival[own])
            if bench.snapshot().models[0].verdict.lower > 0:
                break
        found.append(today + 1)
    return found


def quantile_alarms(rng, runs, name):
    """Alarms a year on a sound P90, and the days to notice each fall to 75% coverage."""
    false_alarms, delays = 0, []
    for _ in range(runs):
        stream = real.healthy(rng, history(name))
        label, (sound, low) = stream.prediction + stream.residual, np.quantile(stream.residual, [0.9, 0.75])
        for fault in (False, True):
            forecast = stream.prediction + np.where(stream.during_fault() & fault, low, sound)
            bench = Bench("defaults: {windows: [], quantile: 0.9}").pairs(0, stream.seconds, label, forecast)
            starts = [one.start / real.DAY for one in bench.finish().alarms[0]]
            if fault:
                during = [
                    day - real.FAULT_STARTS for day in starts if real.FAULT_STARTS <= day < real.FAULT_ENDS
                ]
                delays.append(min(during, default=np.inf))
            else:
                false_alarms += len(starts)
    return false_alarms / runs / (real.DAYS / 365), delays


def baselines_and_quantiles(run):
    names, table, covered = [*TUNED_ON, *HELD_OUT], [], []
    jobs = [(run.start(name, skills, 12, name), run.start(name, quantile_alarms, 6, name)) for name in names]
    quantiles = [job.result() for _, job in jobs]
    for name, (job, _), (rate, delays) in zip(names, jobs, quantiles, strict=True):
        # Of two equal models, the true skill is 0. Scaling one's errors moves truth and bounds alike.
        inside = {window: (own[:, 0] <= 0) & (own[:, 1] >= 0) for window, own in job.result().items()}
        covered += inside.values()
        shares = (f"{own.mean():.0%}" if len(own) else "" for own in inside.values())
        table.append([name, *shares, f"{rate:.2f}", f"{np.median(delays):.0f}"])
    heads = [f"Interval covers, {window}" for window in WINDOWS]
    print_table(["History", *heads, "Alarms a year on a sound P90", "Days to notice 75%"], table)
    share = np.concatenate(covered).mean()
    run.check("The interval on skill covers", f"{share:.1%}", "92%", share >= 0.92)
    run.check("Two equal models are told apart", f"{1 - share:.1%} of windows", "8%", share >= 0.92)
    days = run.get("better", days_to_tell, 20)
    result = f"median {np.median(days):.0f}, at most {max(days):.0f}"
    run.check("RMSE 10% higher on the flights: days to be sure", result, "30", max(days) <= 30)
    rate, found = np.mean([one[0] for one in quantiles]), np.isfinite([one[1] for one in quantiles]).mean()
    run.check("A sound P90: alarms a year", f"{rate:.2f}", "0.5", rate <= 0.5)
    run.check("A P90 with 75% coverage: fires", f"{found:.0%}")
