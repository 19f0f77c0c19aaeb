"""Turns messages' predictions and labels into records, of which a message may hold several."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from r2monitor.decode.presets.lists import Column, kinds, put, take
from r2monitor.decode.presets.message import Failure, RejectedError
from r2monitor.decode.presets.outputs import rows_of


@dataclass
class Several:
    """The messages with several records, and those records, one message after another."""

    rows: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    predictions: Column = field(default_factory=list)
    labels: Column = field(default_factory=list)

    def add(self, row: int, predictions: Column, labels: Column) -> None:
        self.rows.append(row)
        self.counts.append(len(predictions))
        self.predictions += predictions
        self.labels += labels

    def extend(self, other: "Several", first_row: int) -> None:
        self.rows += [first_row + row for row in other.rows]
        self.counts += other.counts
        self.predictions += other.predictions
        self.labels += other.labels


@dataclass
class Records:
    """Each message's prediction and label: as written at first, and then those of its first record."""

    predictions: Column
    labels: Column
    failures: dict[int, Failure]
    several: Several = field(default_factory=Several)

    def unwrap(self, rows: Sequence[int], output: str | None) -> None:
        """For the messages that hold what a model server answered."""
        written = take(self.predictions, rows), take(self.labels, rows)
        found = [rows_of(side, output) for side in written]
        if kinds(found[0]).union(kinds(found[1])).isdisjoint((list, RejectedError)):
            put(self.predictions, rows, found[0])
            put(self.labels, rows, found[1])
            return
        for row, prediction, label in zip(rows, *found, strict=True):
            if type(prediction) is RejectedError or type(label) is RejectedError:
                self.failures[row] = prediction if type(prediction) is RejectedError else label
            elif type(prediction) is list or type(label) is list:
                self._pair(row, _listed(prediction), _listed(label))
            else:
                self.predictions[row], self.labels[row] = prediction, label

    def _pair(self, row: int, predictions: Column, labels: Column) -> None:
        if self.predictions[row] is None:
            predictions = [None] * len(labels)
        elif self.labels[row] is None:
            labels = [None] * len(predictions)
        if len(predictions) != len(labels):
            counted = f"it has {len(predictions)} predictions and {len(labels)} labels"
            self.failures[row] = RejectedError("bad_rows", counted)
            return
        self.predictions[row], self.labels[row] = (predictions[0], labels[0]) if labels else (None, None)
        if len(labels) > 1:
            self.several.add(row, predictions, labels)


def _listed(rows: Any) -> Column:
    return rows if type(rows) is list else [rows]
