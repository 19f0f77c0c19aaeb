"""Holds one read of a file against the remembered rows of other files."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from r2monitor.core.arrays import Bools, Ints
from r2monitor.core.batch import NO_TIME
from r2monitor.engine.repeats import evidence
from r2monitor.engine.repeats.chance import is_beyond, is_likelier
from r2monitor.engine.repeats.hashes import ID, Rows, without_label
from r2monitor.engine.repeats.memory import Memory
from r2monitor.store.seen_rows import Content, Hashes, Piece

_FEW = 0.01  # a share of rows that are equal by chance, up to which rows count as distinct
_SOME = 0.1  # the same for ids or predictions, up to which they can name a row
_LEAST_SHARE = 0.1  # of the rows that could agree; fewer may be one common value, such as closed days' zeros
_MANY_IDS = 20


class _OldFile:
    """Some pieces of one earlier file, laid end to end."""

    def __init__(self, pieces: list[Piece], rows: Rows, memory: Memory) -> None:
        self.pieces, self.id = pieces, pieces[0].file
        content = Content(*map(np.concatenate, zip(*map(memory.content, pieces), strict=True)))
        self.numbers, self.texts = content
        self.by_texts = all(_by_texts(rows, piece) for piece in pieces)
        self.by_ids = self.by_texts and ID in rows.text_fields
        self.keys, self.new_keys = _keys(content, self.by_texts), _keys(rows, self.by_texts)
        self.taken = np.zeros(len(self.keys), bool)
        self.match = np.full(len(rows.time), -1)  # for each new row, the one here that it repeats
        largest = max(pieces, key=lambda piece: piece.rows)
        self.chance = largest.chance if largest.rows > len(rows.time) else rows.chance
        # That a new row equals any of those that have its time.
        self.chance_of_any = 1 - (1 - self.chance.values) ** sum(piece.per_time for piece in pieces)

    def taken_by_piece(self) -> dict[Piece, Bools]:
        edges = np.cumsum([piece.rows for piece in self.pieces])[:-1]
        return dict(zip(self.pieces, np.split(self.taken, edges), strict=True))


class Comparison:
    """Each earlier file must earn its matches alone, or other shards' chance matches would come along.

    `follows` is the file, if any, that this one is already known to be repeating. `unsharded` is its
    source, if that has never had two files with different rows for one period.
    """

    def __init__(
        self, rows: Rows, near: list[Piece], memory: Memory, file: str, follows: str, unsharded: str | None
    ) -> None:
        self.repeated: Bools = np.zeros(len(rows.time), bool)
        self.corrected: Bools = np.zeros(len(rows.time), bool)
        self.taken: dict[Piece, Bools] = {}  # the old rows that those stand for
        self.unsure = False  # whether it may repeat rows that only look alike
        self.unsure_of_corrections = False
        self._rows, self._memory, self._file, self._follows = rows, memory, file, follows
        self._unsharded = unsharded
        rank = {piece.file: n for n, piece in reversed(list(enumerate(near)))}
        by_file = groupby(sorted(near, key=lambda one: (rank[one.file], one.number)), lambda one: one.file)
        self._olds = [_OldFile(list(pieces), rows, memory) for _, pieces in by_file]
        self._in_order = 0  # repeated rows that follow the same row as before

    def run(self, correctable: Bools) -> None:
        """A row that is not `correctable` goes on even if it corrects an old one."""
        for old in self._olds:
            self._accept(old, evidence.match_runs(old.new_keys, old.keys, self._rows))
            if old.id == self._follows and not self.repeated.any():
                self._accept(old, evidence.match_start(old.new_keys, old.keys))
        for old in self._olds:
            if not self.repeated.all():
                self._match_the_rest(old)
        for old in self._olds:
            self.taken |= old.taken_by_piece()  # views, which see what is taken from here on
        if not self.repeated.all() and 2 * self._in_order <= np.count_nonzero(self.repeated):
            self._match_across_files()
        for old in self._olds:
            if old.taken.any() and not self.repeated.all():
                self._match_corrections(old, correctable)
                self.unsure_of_corrections |= self._may_be_edited(old, correctable)
        self.unsure &= not self.repeated.any()

    def _accept(self, old: _OldFile, match: Ints) -> None:
        match = np.where(self.repeated, -1, match)
        self.repeated |= match >= 0
        old.taken[match[match >= 0]], old.match = True, np.maximum(old.match, match)
        self._in_order += int(np.count_nonzero((match[:-1] >= 0) & (np.diff(match) == 1)))

    def _among_the_rest(self, old: _OldFile, new: Hashes, offered: Hashes) -> Ints:
        match, old_left = np.full(len(new), -1), np.append(np.flatnonzero(~old.taken), -1)
        match[~self.repeated] = old_left[evidence.match_anywhere(new[~self.repeated], offered[~old.taken])]
        return match

    def _match_the_rest(self, old: _OldFile) -> None:
        """For rows in another order, and for overlaps that are too short to be a run."""
        rows, match = self._rows, self._among_the_rest(old, old.new_keys, old.keys)
        if (match < 0).all():
            # Only the ids differ if they are row numbers, which start again in each export.
            same = np.isin(rows.numbers, old.numbers)
            self.unsure |= is_beyond(old.chance_of_any, int(same.sum()), int(self._spanned(old.pieces).sum()))
            return
        twins = max(evidence.share_of_twins(old.new_keys), evidence.share_of_twins(old.keys))
        # Without times, a new row may be equal by chance to one that has just dropped out of the export.
        distinct = twins <= (_FEW if rows.time.min() > NO_TIME else 0)
        agreeing, trials = int(np.count_nonzero(match >= 0)), self._trials(old)
        proven = all(is_beyond(chance, agreeing, count) for chance, count in trials)
        likely = all(is_likelier(chance, agreeing / max(agreeing, count)) for chance, count in trials)
        could = max(count for _, count in trials)
        best_share = agreeing / max(agreeing, min(count for _, count in trials))
        if (
            (proven and agreeing >= _LEAST_SHARE * could)
            or (likely and distinct and (old.id == self._follows or old.taken.any()))
            or (old.pieces[0].source == self._unsharded and self._agrees_on_period(old, match))
            or (old.by_ids and len(old.texts) >= _MANY_IDS and self._ids_are_unique())
        ):
            self._accept(old, match)
        elif twins <= _FEW and not rows.sorted_by_value and is_likelier(old.chance.label, best_share):
            self._accept(old, evidence.only_in_order(match, rows.label))
        self.unsure |= proven or 2 * agreeing >= could

    def _agrees_on_period(self, old: _OldFile, match: Ints) -> bool:
        """Where there are no shards, two rows are proof enough. Shards give themselves away at once."""
        rows, agrees = self._rows, match >= 0
        share = int(agrees.sum()) / max(1, int(self._spanned(old.pieces).sum()))
        # The first time, all must agree, and on more than one value, such as a closed shop's zeros.
        enough = share > 0.5 if old.pieces[0].follows else share == 1 and np.ptp(rows.values[agrees]) > 0
        return bool(enough and np.ptp(rows.time[agrees]) > 0)

    def _trials(self, old: _OldFile) -> list[tuple[float, int]]:
        """The ways that rows could be equal by chance: each a chance, and how many rows had it."""
        rows, left = self._rows, ~self.repeated
        spanned = int(np.count_nonzero(self._spanned(old.pieces) & left))
        if not old.by_texts or evidence.share_of_twins(old.texts) > _SOME:
            return [(max(old.chance_of_any, old.chance.label), spanned)]
        # Shards may share their ids, or one forecast. Only the label is then left to chance.
        named = old.chance.label, int(np.count_nonzero(np.isin(rows.texts, old.texts) & left))
        return [named] if old.by_ids and not rows.sorted_by_value else [(old.chance_of_any, spanned), named]

    def _ids_are_unique(self) -> bool:
        """Whether they are names that no two rows have shared. Even one row is then known by its id."""
        olds = [old for old in self._olds if old.by_ids]
        texts, keys = np.concatenate([old.texts for old in olds]), np.concatenate([old.keys for old in olds])
        rows = self._rows
        agree = np.array_equal(np.isin(rows.texts, texts), np.isin(_keys(rows, True), keys))
        return rows.has_names and agree and not evidence.share_of_twins(texts)

    def _spanned(self, pieces: Iterable[Piece]) -> Bools:
        """The new rows whose time is within that of some piece."""
        time, spanned = self._rows.time, np.zeros(len(self.repeated), bool)
        for first, last in {(piece.first, piece.last) for piece in pieces}:
            spanned |= (time >= first) & (time <= last)
        return spanned

    def _match_across_files(self) -> None:
        """An export's rows may be dealt to other parts each night, a few from each of the old ones."""
        rows, known = self._rows, bool(self._follows) or bool(self.repeated.any())
        if not (known or self._shares_with_all_together()):
            return
        times = rows.time[~self.repeated]
        first, last, groups = int(times.min()), int(times.max()), defaultdict(list)
        for piece in self._memory.others(self._file):
            if piece.first <= last and first <= piece.last:
                groups[_by_texts(rows, piece)].append(piece)
        for by_texts, pieces in groups.items():
            self._match_in(pieces, by_texts, known)

    def _shares_with_all_together(self) -> bool:
        same = np.any([np.isin(old.new_keys, old.keys) for old in self._olds], axis=0)
        could = self._spanned(piece for old in self._olds for piece in old.pieces)
        chance = sum(old.chance_of_any for old in self._olds)
        by_ids = all(old.by_ids for old in self._olds)
        return (by_ids and same.sum() >= _MANY_IDS) or is_beyond(chance, int(same.sum()), int(could.sum()))

    def _match_in(self, pieces: list[Piece], by_texts: bool, known: bool) -> None:
        rows, left = self._rows, np.flatnonzero(~self.repeated)
        named = by_texts and (ID in rows.text_fields or evidence.share_of_twins(rows.texts) <= _FEW)
        chance = min(rows.chance.values, *(piece.chance.values for piece in pieces))
        if not len(left) or (not named and chance * len(pieces) > _FEW):
            return  # among so many files, some row with that time would have those values anyway
        sieve = evidence.Sieve((rows.texts if named else rows.numbers)[left])
        offered, places = [], []
        for piece in pieces:
            content = self._memory.content(piece)
            at = sieve.find(content.texts if named else content.numbers)
            at = at[~self.taken[piece][at]] if piece in self.taken else at
            offered.append(_keys(content, by_texts)[at])
            places.append(at)
        match = evidence.match_anywhere(_keys(rows, by_texts)[left], np.concatenate(offered))
        used = np.isin(np.arange(sum(map(len, places))), match)
        # Where ids or predictions name rows, each old row with a new row's name is a trial.
        outcomes = used if named else (match >= 0)[self._spanned(pieces)[left]]
        agreeing = int(np.count_nonzero(outcomes))
        proven = is_beyond(rows.chance.label, agreeing, len(outcomes)) and agreeing >= _LEAST_SHARE * len(
            outcomes
        )
        if proven or (known and (used.all() or not named)):
            self.repeated[left[match >= 0]] = True
            edges = np.cumsum([len(at) for at in places])[:-1]
            for piece, at, own in zip(pieces, places, np.split(used, edges), strict=True):
                if own.any():
                    self.taken.setdefault(piece, np.zeros(piece.rows, bool))[at[own]] = True

    def _match_corrections(self, old: _OldFile, correctable: Bools) -> None:
        """A row with a vanished row's time, segments and id (or prediction) is that row corrected."""
        rows, timed = self._rows, self._rows.time.min() > NO_TIME
        names = (
            (rows.texts, old.texts)
            if old.by_texts
            else (without_label(rows.numbers), without_label(old.numbers))
        )
        if old.by_texts and (old.by_ids or timed) and not any(map(evidence.share_of_twins, names)):
            match = self._among_the_rest(old, *names)
        else:
            match = evidence.match_in_place(*names, old.match)
            match[self.repeated | old.taken[match]] = -1
        match[self.corrected] = -1
        count, repeated = np.count_nonzero(match >= 0), np.count_nonzero(old.taken)
        # With no time or id, a new row may have the place of one that dropped out, if any others did.
        if count <= repeated and (old.by_ids or timed or count + repeated == len(old.taken)):
            self.corrected |= (match >= 0) & correctable
            old.taken[match[match >= 0]] = True  # so that a correction can be taken back
        elif count and not old.by_ids:
            self.unsure_of_corrections = True

    def _may_be_edited(self, old: _OldFile, correctable: Bools) -> bool:
        """Whether no row has moved, and yet others stand in the place of some. Only ids could tell why."""
        known = np.flatnonzero(old.match >= 0)
        if old.by_ids or (old.match[known] != known).any():
            return False
        place = evidence.places(old.match, len(old.taken))
        left = correctable & ~self.repeated & ~self.corrected & (place >= 0)
        return bool((left & ~old.taken[place] & self._spanned(old.pieces)).any())


def _by_texts(rows: Rows, piece: Piece) -> bool:
    """Ids and segments can be compared only if both sides were read with the same ones."""
    return bool(rows.text_fields) and piece.text_fields == rows.text_fields


def _keys(rows: Rows | Content, by_texts: bool) -> Hashes:
    return rows.numbers + rows.texts if by_texts else rows.numbers
