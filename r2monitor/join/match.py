"""The rules by which new records meet what the join holds, for many ids at once.

The rows of one id lie together: first the stored ones, then the new ones in order of arrival. So a row's
number says what came before what, and `self._never`, the number of rows, stands for "not at all".
"""

from enum import IntEnum

import numpy as np

from r2monitor.core.arrays import Bools, Ints, Table, group_by, group_max, ranges, running_max
from r2monitor.core.timebase import NEVER
from r2monitor.join.accounts import FOREIGN, NO_MODEL, REUSED, Accounts
from r2monitor.join.rows import LABEL, MATCHED, PREDICTION, SETTLING, WAITING, texts_of

MAX_PREDICTIONS = 1000  # for one id; more would make each further record slow
_EARLIER = -1  # than every new record


class Fate(IntEnum):
    """What became of a record."""

    waiting = 0
    matched = 1
    duplicate = 2  # with the same value as before
    conflict = 3  # a duplicate with another value, which was ignored
    correction = 4  # a duplicate with another value, which replaced the first
    refused = 5  # its id has too many predictions
    labelled = 6  # a complete pair, whose label matched the same prediction from before


class Meeting:
    """Changes `rows` in place, and the counts of `accounts`. Nothing expires meanwhile.

    Afterwards `kept` marks the rows to store, `changed` the stored ones that differ, and `fate` is by row.
    `pairs` are the predictions that met their label, and `completed_by` the row that brought each about.
    """

    def __init__(self, rows: Table, ids: Ints, new: Bools, account: Ints, accounts: Accounts) -> None:
        self._rows, self._ids, self._new, self._account, self._accounts = rows, ids, new, account, accounts
        self._never, self._number = len(rows), np.arange(len(rows))
        self._is_label: Bools = rows["side"] == LABEL
        self._was_waiting: Bools = rows["status"] == WAITING
        self._settle: Ints = accounts.table["settle"].take(account)
        self.changed, self.fate = np.zeros(len(rows), bool), np.zeros(len(rows), np.int8)
        self._find_firsts()
        self._find_pairs()
        self._complete_pairs()
        self.fate[self.kept] = rows["status"][self.kept] != WAITING
        if not self.kept.all():
            self._judge_repeats()
        self._count()

    def _first(self, group: Ints, among: Bools) -> Ints:
        """For each row, the first of its group that is `among` the marked."""
        first, marked = np.full(self._never, self._never), among.nonzero()[0][::-1]
        first[group.take(marked)] = marked
        return first.take(group) if len(marked) else first

    def _find_firsts(self) -> None:
        """The first prediction for an id, model and variant counts, as does the first label to serve it."""
        rows, number, is_label = self._rows, self._number, self._is_label
        shared = self._account == NO_MODEL
        # Labels without a model join any model's group, which keeps the usual case to one group for each id.
        self._owner = _split(self._ids, np.where(shared, self._account.max(), self._account))
        slot = _split(self._owner, rows["variant"].view(np.int64))
        self._first_prediction = self._first(slot, ~is_label)
        self._leads = ~is_label & (self._first_prediction == number)
        self._refused = self._past_the_limit()
        self._leads &= ~self._refused
        self._has_own_label = self._new & ~is_label & ~self._refused & ~np.isnan(rows["label"])
        self._own_label = self._first(slot, self._has_own_label)
        self._label = self._first(self._ids, shared)
        if (named := is_label & ~shared).any():
            # One that names its model goes before a shared label, unless it came after that.
            named &= ~self._new | (number < self._label) & ~self._came_in_a_pair()
            own = self._first(self._owner, named)
            self._label = np.where((own < self._never) & ~shared, own, self._label)
        self.kept: Bools = self._leads | is_label & (self._label == number)

    def _past_the_limit(self) -> Bools:
        if self._never <= MAX_PREDICTIONS or np.bincount(self._ids).max() <= MAX_PREDICTIONS:
            return np.zeros(self._never, bool)
        before = np.cumsum(self._leads) - self._leads
        too_late = self._new & (before - before[self._ids.searchsorted(self._ids)] >= MAX_PREDICTIONS)
        refused: Bools = ~self._is_label & too_late.take(self._first_prediction, mode="clip")
        return refused

    def _came_in_a_pair(self) -> Bools:
        """Whether the row's model has predictions so far, and each has brought its own label."""
        labelled = np.where(self._was_waiting, self._own_label, _EARLIER)
        if not (self._leads & (labelled < self._never)).any():
            return np.zeros(self._never, bool)
        last = running_max(np.where(self._leads, labelled, NEVER), self._owner)
        return (last > NEVER) & (last < self._number)

    def _find_pairs(self) -> None:
        labelled = np.minimum(np.maximum(self._number, self._label), self._own_label)
        self._matched_at = np.where(self._was_waiting, labelled, _EARLIER)
        self.pairs = (self._leads & self._was_waiting & (labelled < self._never)).nonzero()[0]
        self.completed_by: Ints = labelled.take(self.pairs)
        self._source = np.where(labelled == self._own_label, labelled, self._label)  # of each one's label

    def _complete_pairs(self) -> None:
        rows, pairs, source = self._rows, self.pairs, self._source.take(self.pairs)
        settles, is_label = self._settle.take(pairs) > 0, self._is_label.take(source)
        self._sent_label = rows["label"].copy()
        corrected = self._sent_label.take(source)
        as_sent = is_label & (~settles | np.isnan(corrected))
        rows["label"][pairs] = np.where(as_sent, rows["value"][source], corrected)
        made, labelled = rows["time"][pairs], rows["time"][source]
        timed = np.minimum(made, labelled) > NEVER
        self._accounts.count_delays(self._account.take(pairs)[timed], (labelled - made)[timed])
        time, arrived = np.maximum(made, labelled), rows["arrived"][self.completed_by]
        rows["later"][pairs], rows["arrived"][pairs] = time - made, arrived
        rows["status"][pairs] = np.where(settles, SETTLING, MATCHED)
        self.changed[pairs] = True
        if not is_label.all():
            pairs, source, time, arrived, labelled = (
                one[is_label] for one in (pairs, source, time, arrived, labelled)
            )
        self._served = pairs, source
        for name in ("weight", *texts_of(rows)):
            own = rows[name][pairs]
            lacking = np.isnan(own) if name == "weight" else own == b""
            rows[name][pairs[lacking]] = rows[name][source[lacking]]
        rows["status"][source], self.changed[source] = MATCHED, True
        np.maximum.at(rows["arrived"], source, arrived)
        np.maximum.at(rows["later"], source, np.where(labelled > NEVER, time - labelled, 0))

    def _judge_repeats(self) -> None:
        rows, number, never = self._rows, self._number, self._never
        repeats = ~self.kept & ~self._refused
        first = np.where(self._is_label, self._label, self._first_prediction)
        has_first = repeats & (first < number)  # a label whose value came in a pair has none
        first = np.minimum(first, never - 1)
        differs = has_first & (rows["value"] != rows["value"][first])
        corrects = has_first & self._is_label & (self._account == self._account[first])
        corrects &= (self._settle > 0) & (rows["time"] <= rows["time"][first] + self._settle)
        rows["label"][first[corrects]] = rows["value"][corrects]
        self.changed[first[corrects]] = True
        self._accounts.count("duplicates", self._account[repeats], rows["side"][repeats])
        again = repeats & self._has_own_label & (self._matched_at[first] != number)
        self._accounts.count("duplicates", self._account[again], LABEL)
        counted = self._correct_pairs(repeats & self._is_label, again, corrects, has_first, differs)
        self._accounts.count("conflicts", self._account[differs])
        fate = np.where(differs, np.where(corrects | counted, Fate.correction, Fate.conflict), Fate.duplicate)
        fate[self.completed_by] = Fate.labelled
        self.fate = np.where(repeats, fate, self.fate).astype(np.int8)
        self.fate[self._refused] = Fate.refused
        self._matched_before = self._matched_at[first] < number

    def _correct_pairs(
        self, labels: Bools, in_pairs: Bools, corrects: Bools, has_first: Bools, differs: Bools
    ) -> Bools:
        """Holds each repeated label against each prediction that it serves. Returns which took effect.

        A label that has no earlier one to differ from is compared with its pair's, and marked in `differs`.
        """
        rows, account, took_effect = self._rows, self._account, np.zeros(self._never, bool)
        leaders, repeats = self._leads.nonzero()[0], (labels | in_pairs).nonzero()[0]
        ids, theirs = self._ids[leaders], self._ids[repeats]
        owner, other = ranges(theirs.searchsorted(ids), theirs.searchsorted(ids, "right"))
        pair, repeat = leaders[owner], repeats[other]
        serves = np.where(
            labels[repeat],
            (account[repeat] == NO_MODEL) | (account[repeat] == account[pair]),
            self._first_prediction[repeat] == pair,
        )
        serves &= self._matched_at[pair] < self._never
        pair, repeat = pair[serves], repeat[serves]
        value = np.where(labels[repeat], rows["value"][repeat], self._sent_label[repeat])
        counts = (rows["status"][pair] == SETTLING) & (self._settle[pair] > 0)
        counts &= np.where(
            repeat > self._matched_at[pair],
            rows["time"][repeat] <= rows["time"][pair] + rows["later"][pair] + self._settle[pair],
            corrects[repeat] & (self._label[repeat] == self._source[pair]),
        )
        last = np.maximum.accumulate(np.where(counts, np.arange(len(pair)), -1))
        last = np.concatenate(([-1], last))[:-1]  # the correction in force when each one came
        before = np.where((last >= 0) & (pair[last] == pair), value[last], rows["label"][pair])
        compared = (~(labels & has_first))[repeat].nonzero()[0][::-1]  # backwards: the first pair decides
        differing = np.zeros(self._never, bool)
        differing[repeat[compared]] = (value != before)[compared]
        differs |= differing
        rows["label"][pair[counts]], self.changed[pair[counts]] = value[counts], True
        took_effect[repeat[counts]] = True
        return took_effect

    def _count(self) -> None:
        accounts, account, side = self._accounts, self._account, self._rows["side"]
        waits, added = self._rows["status"] == WAITING, self.kept & self._new
        ended, left = ~self._new & self._was_waiting & ~waits, added & waits
        accounts.count("predictions", account[added & self._leads])
        accounts.count("matched", account[self.pairs])
        accounts.count("waiting", account[ended], side[ended], -1)
        accounts.count("waiting", account[left], side[left])
        accounts.count("unmatched_run", account[left], side[left])
        accounts.table["unmatched_run"][account[self.pairs], PREDICTION] = 0
        accounts.table["unmatched_run"][account[self._served[1]], LABEL] = 0
        predictions, ignored = self._new & ~self._is_label, self.fate == Fate.conflict
        reused = predictions & ignored & self._matched_before if ignored.any() else ignored
        accounts.count_suspects(REUSED, account[predictions], account[reused])
        if len(accounts.names) > 2:
            self._count_foreign(ignored)

    def _count_foreign(self, ignored: Bools) -> None:
        """Where several models share a label that names none, two things show that they should not.

        The id gets a second label that fits a model far better; or the label is of one model's size, and ten
        times off another's.
        """
        rows, ids, account, (pairs, source) = self._rows, self._ids, self._account, self._served
        leaders, size = self._leads.nonzero()[0], int(ids[-1]) + 1
        most, least = (group_max(sign * account[leaders], ids[leaders], size) for sign in (1, -1))
        pairs = pairs[account[source] == NO_MODEL]
        with np.errstate(all="ignore"):
            ratio = np.abs(np.log10(np.abs(rows["value"] / rows["label"])))
        fits = np.bincount(ids[leaders[ratio[leaders] < 0.3]], minlength=size) > 0
        far = pairs[(fits & (most > -least))[ids[pairs]] & (ratio[pairs] > 1) & np.isfinite(ratio[pairs])]
        second = np.full(size, np.nan)
        repeats = (ignored & (account == NO_MODEL)).nonzero()[0]
        second[ids[repeats]] = rows["value"][repeats]
        first_error, second_error = (
            np.abs(rows["value"][leaders] - one) for one in (rows["label"][leaders], second[ids[leaders]])
        )
        disputed = leaders[(2 * second_error < first_error) & (most > -least)[ids[leaders]]]
        examined, suspect = (account[np.concatenate((one, disputed))] for one in (pairs, far))
        self._accounts.count_suspects(FOREIGN, examined, suspect)


def _split(group: Ints, by: Ints) -> Ints:
    return group if by.min() == by.max() else group_by(group, by)[0]
