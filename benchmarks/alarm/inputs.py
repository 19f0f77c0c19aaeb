"""The input alarm on real histories: as they are, and with one input broken."""

import numpy as np
import pandas as pd

import r2monitor
from benchmarks.alarm.histories import history, trained
from benchmarks.tables import print_table

TUNED_ON = ["air time", "electricity", "hotel"]
HELD_OUT = ["calls", "wind", "temperature", "Denver", "ridership", "births", "rain"]
WITHIN, LEARNING = 1000, 4500  # records
DAY = 86_400


def _inputs(name):
    return list(trained(name)[0].feature_names_in_)


def _backtest(name, rows, **settings):
    return r2monitor.backtest(rows, time="seconds", inputs=_inputs(name), **settings).to_dict()


def _alarms(name, rows):
    found = _backtest(name, rows.drop(columns="label"), windows=[])["alarms"]
    return [one | {"start": pd.Timestamp(one["start"]).timestamp()} for one in found]


def _broken(column, fault, rng):
    if fault == "missing":
        return column.where(np.zeros(len(column), bool))
    if fault == "stuck":
        return column.where(np.zeros(len(column), bool), rng.choice(column.dropna()))
    if fault == "case":
        return column.astype(str).str.swapcase()
    return column * fault


def _faults(column):
    """Only those that change it."""
    if column.nunique() < 2:
        return []
    return ["missing", "stuck", "case" if column.dtype == "category" else 60]


def _with_fault(name, rows, column, fault, chosen, rng):
    """The model sees the broken values too."""
    model, rows = trained(name)[0], rows.copy()
    broken = _broken(rows[column], fault, rng)
    rows[column] = rows[column].astype(broken.dtype).mask(chosen, broken)
    return rows.assign(prediction=model.predict(rows[model.feature_names_in_]))


def healthy(name):
    rows = history(name)
    years, alarms = np.ptp(rows.seconds) / DAY / 365, _alarms(name, rows)
    own = [one for one in alarms if one["input"] != "prediction"]
    return (
        len(own),
        len(_inputs(name)) * years,
        sum(one["paged"] for one in own),
        len(alarms) - len(own),
        years,
    )


def named(rng, name):
    """For each input and fault: whether it was named within so many records, and whether that paged."""
    rows, results = history(name), []
    for column in _inputs(name):
        for fault in _faults(rows[column]):
            start = int(rng.integers(min(LEARNING, len(rows) // 2), len(rows) - WITHIN))
            some = rows[max(start - 50_000, 0) : start + WITHIN]
            chosen = np.arange(len(some)) >= len(some) - WITHIN
            alarms = _alarms(name, _with_fault(name, some, column, fault, chosen, rng))
            own = [
                one for one in alarms if one["input"] == column and one["start"] >= rows.seconds.iloc[start]
            ]
            results.append((bool(own), any(one["paged"] for one in own), column, fault))
    return results


def kilometres(rng):
    """The hours from miles becoming kilometres to the alarm, and whether it paged."""
    rows = history("air time")
    start = int(rng.integers(LEARNING, len(rows) - 3000))
    some = rows[max(start - 50_000, 0) : start + 3000]
    alarms = _alarms(
        "air time",
        _with_fault("air time", some, "distance", 1.609, np.arange(len(some)) >= len(some) - 3000, rng),
    )
    began = rows.seconds.iloc[start]
    own = [one for one in alarms if one["input"] == "distance" and one["start"] >= began]
    return (own[0]["start"] - began) / 3600 if own else np.inf, any(one["paged"] for one in own)


def ranked_first(rng, name):
    """With 30% of an input's values broken, where that raises RMSE by a fifth."""
    rows, results = history(name), []
    for column in _inputs(name):
        for fault in _faults(rows[column]):
            some = rows[(start := int(rng.integers(max(len(rows) - 3000, 1)))) : start + 3000]
            broken = _with_fault(name, some, column, fault, rng.random(len(some)) < 0.3, rng)
            before, after = (((one.label - one.prediction) ** 2).mean() ** 0.5 for one in (some, broken))
            if after >= 1.2 * before:
                found = [
                    one
                    for one in _backtest(name, broken, windows=[])["inputs"]
                    if one["input"] != "prediction"
                ]
                firsts = (
                    max(found, key=lambda one, by=by: one[by] or 0)
                    for by in ("error_share", "explained_error")
                )
                results.append([one["input"] == column for one in firsts])
    return results


def broken_inputs(run):
    table = []
    for kind, names in (("tuned on", TUNED_ON), ("held out", HELD_OUT)):
        quiet = [run.call(healthy, name) for name in names]
        faults = [run.start(name, _without_count, 1, named, name) for name in names]
        quiet, faults = ([job.result() for job in jobs] for jobs in (quiet, faults))
        for name, (alarms, input_years, pages, own, years), found in zip(names, quiet, faults, strict=True):
            rates = (f"{rate:.2f}" for rate in (alarms / input_years, pages / years, own / years))
            table.append(
                [
                    name,
                    *rates,
                    f"{sum(one[0] for one in found)} of {len(found)}",
                    str(sum(one[1] for one in found)),
                ]
            )
        rate = sum(one[0] for one in quiet) / sum(one[1] for one in quiet)
        share = np.mean([one[0] for found in faults for one in found])
        run.check(f"Input alarms per input and year, {kind}", f"{rate:.2f}", "0.5", rate <= 0.5)
        run.check(
            f"Input faults named within {WITHIN:,} records, {kind}", f"{share:.0%}", "90%", share >= 0.9
        )
    heads = [
        "Alarms per input and year",
        "Pages a year",
        "Alarms on the prediction a year",
        "Faults named",
        "Of those, paged",
    ]
    print_table(["History", *heads], table)
    hours, paged = zip(
        *(job.result() for job in [run.start(n, _without_count, 1, kilometres) for n in range(20)]),
        strict=True,
    )
    result = (
        f"median {np.median(hours):.0f} h, at most {max(hours):.0f} h; {sum(paged)} of {len(paged)} paged"
    )
    run.check("Miles become kilometres: named in", result, "24 h", max(hours) <= 24)
    jobs = [
        run.start((name, run_number), _without_count, 1, ranked_first, name)
        for name in [*TUNED_ON, *HELD_OUT[:3]]
        for run_number in range(3)
    ]
    first = np.array([one for job in jobs for one in job.result()])
    result = f"{first[:, 0].sum()} of {len(first)}; {first[:, 1].sum()} by `explained_error` alone"
    run.check("A partly broken input ranks first", result, "80%", first[:, 0].mean() >= 0.8)


def _without_count(rng, _, trial, *arguments):
    return trial(rng, *arguments)
