"""Pathway's join, and tumbling sums by region, in memory. Prints its CPU seconds and the R² of all pairs.

It is a script, since Pathway pins libraries of its own and so lives in another environment.
"""

import sys
import time

import pathway as pw


class Prediction(pw.Schema):
    key: str
    time: float
    region: str
    prediction: float


class Label(pw.Schema):
    key: str
    time: float
    label: float


def main(predictions_path, labels_path):
    started = time.process_time()
    predictions, labels = (
        pw.io.jsonlines.read(path, schema=schema, mode="static", json_field_paths={"key": "/id"})
        for path, schema in ((predictions_path, Prediction), (labels_path, Label))
    )
    pairs = predictions.join(labels, predictions.key == labels.key).select(
        predictions.region, labels.label, pane=labels.time // 10, error=labels.label - predictions.prediction
    )
    total = pw.reducers.sum
    panes = pairs.groupby(pairs.region, pairs.pane).reduce(
        n=pw.reducers.count(),
        y=total(pairs.label),
        yy=total(pairs.label * pairs.label),
        ee=total(pairs.error * pairs.error),
    )
    whole = panes.reduce(**{name: total(panes[name]) for name in ("n", "y", "yy", "ee")})
    sums = {}
    pw.io.subscribe(whole, lambda key, row, time, is_addition: is_addition and sums.update(row))
    pw.run(monitoring_level=pw.MonitoringLevel.NONE)
    print(time.process_time() - started, 1 - sums["ee"] / (sums["yy"] - sums["y"] ** 2 / sums["n"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
