"""The join's rules for one record at a time, as plain Python: the oracle for the join in columns."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from r2monitor.config.schema import ModelSettings
from r2monitor.core.timebase import FOREVER, NEVER

PREDICTION, LABEL = 0, 1
WAITING, SETTLING, MATCHED = range(3)


class Half(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A prediction or a label. A matched one stays for `wait`, so that repeats are recognised."""

    side: int
    model: str | None
    value: float
    time: int  # once a prediction is matched, the pair's
    arrived: int
    fields: dict[str, str] | None = None
    weight: float | None = None
    status: int = WAITING
    label: float | None = None  # a prediction's label, or a label's correction
    matched: int | None = None  # a label's latest match, in record time, if after its own time

    @property
    def since(self) -> int:
        """When its wait began, in record time. In a replay, one without a time waits to the end."""
        if self.time == NEVER:
            return FOREVER
        return self.time if self.matched is None else self.matched


class Counts(msgspec.Struct):
    """One model's. Lists are by side."""

    waiting: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    expired: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    duplicates: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    conflicts: int = 0
    predictions: int = 0
    matched: int = 0


class Rules(msgspec.Struct):
    wait: int
    settle: int
    distinct_by: tuple[str, ...]


class Matcher:
    """Applies records to entries."""

    def __init__(self) -> None:
        self.counts: defaultdict[str | None, Counts] = defaultdict(Counts)
        self.pairs: list[Any] = []
        self.delays: defaultdict[str | None, list[int]] = defaultdict(list)

    def configure(self, settings: Mapping[str | None, ModelSettings]) -> None:
        rules = {name: Rules(s.join.wait, s.join.settle, s.join.distinct_by) for name, s in settings.items()}
        default = rules[None]
        # A label without a model must be able to serve any of them.
        rules[None] = Rules(max(r.wait for r in rules.values()), max(r.settle for r in rules.values()), ())
        self.rules = defaultdict(lambda: default, rules)

    def alive(self, entry: list[Half], clock: int, now: int) -> list[Half]:
        """The entry without what has expired."""
        kept = []
        for half in entry:
            wait = self.rules[half.model].wait
            due = half.arrived + wait < now and half.since + wait < clock
            if half.status == SETTLING or not due:
                kept.append(half)
            elif half.status == WAITING:
                counts = self.counts[half.model]
                counts.waiting[half.side] -= 1
                counts.expired[half.side] += 1
        return kept

    def add_prediction(self, entry: list[Half], new: Half, own_label: Half | None) -> None:
        """`own_label` is given for a complete pair that counts once per id."""
        model, label = new.model, own_label
        for half in entry:
            if half.side == LABEL:
                if label is None and half.model in (None, model):
                    label = half
            elif half.model == model and self._same_prediction(half, new):
                self._repeat_prediction(half, new, own_label)
                return
        entry.append(new)
        counts = self.counts[model]
        counts.predictions += 1
        counts.waiting[PREDICTION] += 1
        if label is not None:
            self._match(new, label, new.arrived)

    def add_label(self, entry: list[Half], new: Half) -> None:
        model, first, served = new.model, None, []
        for half in entry:
            if half.side == PREDICTION:
                if model is None or half.model == model:
                    served.append(half)
            elif first is None and half.model in (None, model):
                first = half
        counts = self.counts[model]
        if first is None and model is not None and served and all(half.status for half in served):
            first = msgspec.structs.replace(new, value=served[0].label)  # it came in a complete pair
        if first is not None:
            counts.duplicates[LABEL] += 1
            counts.conflicts += new.value != first.value
            if first.model == model and _within(new, first, self.rules[model].settle):
                first.label = new.value
            for half in served:
                self._correct(half, new)
            return
        entry.append(new)
        counts.waiting[LABEL] += 1
        for half in served:
            if half.status == WAITING:
                self._match(half, new, new.arrived)

    def release_settled(self, entry: list[Half], model: str | None, clock: int, now: int) -> None:
        settle = self.rules[model].settle
        for half in entry:
            due = half.arrived + settle <= now and half.time + settle <= clock
            if half.status == SETTLING and half.model == model and due:
                self._release(half)

    def _same_prediction(self, one: Half, other: Half) -> bool:
        ours, theirs = one.fields or {}, other.fields or {}
        return all(ours.get(name) == theirs.get(name) for name in self.rules[one.model].distinct_by)

    def _repeat_prediction(self, first: Half, new: Half, own_label: Half | None) -> None:
        counts = self.counts[new.model]
        counts.duplicates[PREDICTION] += 1
        conflicts = new.value != first.value
        if own_label and first.status == WAITING:
            self._match(first, own_label, new.arrived)
        elif own_label:
            counts.duplicates[LABEL] += 1
            conflicts |= own_label.value != first.label
            self._correct(first, own_label)
        counts.conflicts += conflicts

    def _correct(self, prediction: Half, label: Half) -> None:
        if prediction.status == SETTLING and _within(label, prediction, self.rules[prediction.model].settle):
            prediction.label = label.value

    def _match(self, prediction: Half, label: Half, now: int) -> None:
        model = prediction.model
        counts, rules = self.counts[model], self.rules[model]
        counts.waiting[PREDICTION] -= 1
        counts.matched += 1
        if label.status == WAITING:
            self.counts[label.model].waiting[LABEL] -= 1
        if label.time != NEVER and prediction.time != NEVER:
            self.delays[model].append(label.time - prediction.time)
        time = prediction.time = label.time if label.time > prediction.time else prediction.time
        prediction.label = label.label if rules.settle and label.label is not None else label.value
        if prediction.weight is None:
            prediction.weight = label.weight
        if label.fields:
            prediction.fields = label.fields | (prediction.fields or {})
        prediction.arrived = label.arrived = now
        label.status = MATCHED
        if time > (label.time if label.matched is None else label.matched):
            label.matched = time
        if rules.settle:
            prediction.status = SETTLING
        else:
            self._release(prediction)

    def _release(self, half: Half) -> None:
        self.pairs.append((half.model, half.time, half.value, half.label, half.weight, half.fields))
        # Only what tells predictions apart is needed from here on.
        names, fields = self.rules[half.model].distinct_by, half.fields
        half.fields = {name: fields[name] for name in names if name in fields} if names and fields else None
        half.status, half.weight = MATCHED, None


def _within(correction: Half, first: Half, settle: int) -> bool:
    return settle > 0 and correction.time <= first.time + settle


class Oracle(Matcher):
    """`now` is the wall time, or None as in a replay. Whatever is due happens before the next record."""

    def __init__(self, settings):
        super().__init__()
        self.configure(settings)
        self.entries, self.clock = defaultdict(list), NEVER

    def age(self, key, now, settled_by=None):
        entry, wall = self.entries[key], now or FOREVER
        for model in {half.model for half in entry}:
            self.release_settled(entry, model, *(settled_by or (self.clock - 1, wall - 1)))
        entry[:] = self.alive(entry, self.clock, wall)
        return entry

    def add(self, key, model, time, prediction, label, weight, fields, now):
        self.clock = max(self.clock, time)
        entry, arrived = self.age(key, now), now or self.clock
        if prediction is None:
            self.add_label(entry, Half(LABEL, model, label, time, arrived, fields, weight))
        else:
            own = None if label is None else Half(LABEL, model, label, time, arrived, status=MATCHED)
            self.add_prediction(
                entry, Half(PREDICTION, model, prediction, time, arrived, fields, weight), own
            )

    def finish(self, now):
        for key in self.entries:
            self.age(key, now, settled_by=(4 * FOREVER, 4 * FOREVER))
