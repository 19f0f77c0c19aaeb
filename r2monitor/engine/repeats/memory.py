"""The rows that were last read from files, in pieces, and an index to find the pieces that hold some rows."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from r2monitor.core.arrays import Bools, Ints
from r2monitor.core.batch import NO_TIME
from r2monitor.core.timebase import FOREVER
from r2monitor.engine.repeats.evidence import Sieve
from r2monitor.engine.repeats.hashes import ID, Rows, landmarks, look_alike
from r2monitor.store.seen_rows import Content, Hashes, Piece, SeenRows

KEPT_ROWS = 20_000_000
_SMALL = 1000  # rows: a smaller piece takes this much of the room, and its file's next rows are added to it
_NEAR = 8  # pieces that new rows are first compared with
_NEWEST = 100  # pieces
_ANCHOR_EVERY, _LEAST_ANCHORS = 64, 12
_SLOTS = 2**21
_FEWEST_ALIKE = 20  # rows that look alike; fewer prove nothing
_LARGE_READ = 10_000  # rows


class Memory:
    def __init__(self, store: SeenRows) -> None:
        self._store, self._next = store, 1
        self._pieces: dict[int, Piece] = {}
        self._by_file: dict[str, dict[int, None]] = defaultdict(dict)
        self._by_source: dict[str, OrderedDict[int, None]] = defaultdict(OrderedDict)
        self._room = Counter[str]()  # in use, by source
        # An anchor's low bits pick a slot, which holds its next bits and its piece. The newest piece wins.
        self._slot_check, self._slot_piece = np.zeros(_SLOTS, np.uint32), np.zeros(_SLOTS, np.uint32)
        for piece, anchors in store.saved_pieces():
            self._list(piece)
            self._anchor(piece, anchors)

    def content(self, piece: Piece) -> Content:
        stored = self._store.get(piece.number)
        return _only(stored, _bits(piece, stored)) if piece.kept else stored

    def last_of(self, file: str) -> Piece | None:
        numbers = self._by_file.get(file)
        return self._pieces[next(reversed(numbers))] if numbers else None

    def near(self, rows: Rows, file: str, follows: str, rows_before: int) -> list[Piece]:
        """A few other files' pieces that may hold some of the rows, and some of the file it `follows`."""
        if len(self._pieces) == len(self._by_file.get(file, ())):
            return []
        slots, checks = _split(np.concatenate(landmarks(rows.numbers, rows.texts)))
        hits = Counter(self._slot_piece[np.unique(slots[self._slot_check[slots] == checks])].tolist())
        found = [self._pieces[n] for n, _ in hits.most_common() if n in self._pieces]
        # Every new line of a log with few values hits some piece, and comparing them all would be dear.
        trickle = len(rows.time) < min(_LARGE_READ, max(_FEWEST_ALIKE, rows_before // 10))
        if trickle and rows_before and not follows:
            found = [one for one in found if _is_telling(one) and hits[one.number] > 1]
        first, last = int(rows.time.min()), int(rows.time.max())
        if follows or rows_before < _SMALL or len(rows.time) >= _SMALL:
            # A short overlap may miss every anchor, so the newest pieces of the same time are searched whole.
            newest = islice(reversed(self._pieces.values()), _NEWEST)
            others = (one for one in newest if one.file != file and one.first <= last and first <= one.last)
            unseen = [one for one in islice(others, _NEAR) if one not in found and _is_telling(one)]
            if unseen and len(found) < _NEAR:
                sieve = Sieve(rows.numbers)
                found += [one for one in unseen if len(sieve.find(self.content(one).numbers))]
        followed = (self._pieces[n] for n in self._by_file.get(follows, ()))
        near = list(islice((one for one in followed if one.first <= last and first <= one.last), 2))
        return near + [one for one in found if one.file != file and one not in near][:_NEAR]

    def others(self, file: str) -> list[Piece]:
        return [piece for piece in self._pieces.values() if piece.file != file]

    def is_sharded(self, source: str) -> bool:
        return any(piece.sharded for piece in self._newest_of(source))

    def _newest_of(self, source: str) -> Iterator[Piece]:
        return (self._pieces[n] for n in islice(reversed(self._by_source[source]), _NEWEST))

    def shares_a_period(self, times: Ints, source: str, file: str) -> bool:
        """Whether another of the source's files spans any of these times."""
        first, last = int(times.min(initial=FOREVER)), int(times.max(initial=NO_TIME))
        others = (
            p for p in self._newest_of(source) if p.file != file and p.first <= last and first <= p.last
        )
        return any(((times >= one.first) & (times <= one.last)).any() for one in others)

    def add(self, rows: Rows, source: str, file: str, follows: str, sharded: bool) -> bool:
        """Returns False if the file has more rows than there is room for."""
        span = int(rows.time.min()), int(rows.time.max())
        piece = Piece(
            self._next, source, file, follows, *span, rows.text_fields, rows.chance, rows.per_time, sharded
        )
        numbers, texts = rows.numbers, rows.texts
        if (last := self.last_of(file)) and last.rows < _SMALL and last.text_fields == piece.text_fields:
            before = self.content(last)
            numbers, texts = np.concatenate([before.numbers, numbers]), np.concatenate([before.texts, texts])
            piece = piece._replace(first=min(last.first, piece.first), last=max(last.last, piece.last))
            piece = piece._replace(number=last.number, source=last.source)
            piece = piece._replace(chance=last.chance) if last.rows > len(rows.time) else piece
            if last.last >= span[0] and span[1] >= last.first:
                piece = piece._replace(per_time=min(last.per_time + piece.per_time, len(numbers)))
        self._put(piece, numbers, texts)
        fits = True
        while self._room.total() > KEPT_ROWS:
            # The largest source makes room, so that a busy log cannot push out last night's export.
            oldest = self._pieces[next(iter(self._by_source[self._room.most_common(1)[0][0]]))]
            fits &= oldest.file != file
            self._remove(oldest)
        return fits

    def take(self, piece: Piece, rows: Bools) -> None:
        """Takes out rows that a newer file has repeated. They are now remembered as that file's."""
        if rows.all():
            self._remove(piece)
        elif rows.any():
            stored = self._store.get(piece.number)
            kept = _bits(piece, stored)
            kept[kept.nonzero()[0][rows]] = False
            if kept.mean() < 7 / 8:
                self._put(piece, *_only(stored, kept))
            else:  # a shuffled export takes a few rows from every piece, at every read
                piece = piece._replace(rows=int(kept.sum()), kept=np.packbits(kept).tobytes())
                self._store.put(piece)
                self._list(piece)

    def _put(self, piece: Piece, numbers: Hashes, texts: Hashes) -> None:
        piece = piece._replace(rows=len(numbers), alike=look_alike(numbers), kept=b"")
        anchors = np.concatenate([_anchors(one) for one in landmarks(numbers, texts)])
        self._store.put(piece)
        self._store.put_hashes(piece.number, anchors, numbers, texts)
        self._list(piece)
        self._anchor(piece, anchors)

    def _list(self, piece: Piece) -> None:
        if before := self._pieces.get(piece.number):
            self._room[before.source] -= max(_SMALL, before.rows)
        self._pieces[piece.number], self._next = piece, max(self._next, piece.number + 1)
        self._by_file[piece.file][piece.number] = self._by_source[piece.source][piece.number] = None
        self._room[piece.source] += max(_SMALL, piece.rows)

    def _anchor(self, piece: Piece, anchors: Hashes) -> None:
        slots, checks = _split(anchors)
        self._slot_check[slots], self._slot_piece[slots] = checks, piece.number

    def _remove(self, piece: Piece) -> None:
        self._store.delete(piece.number)
        self._room[piece.source] -= max(_SMALL, piece.rows)
        del self._pieces[piece.number], self._by_source[piece.source][piece.number]
        del self._by_file[piece.file][piece.number]
        if not self._by_file[piece.file]:
            del self._by_file[piece.file]


def _is_telling(piece: Piece) -> bool:
    """Whether a few rows can show that they repeat this piece's."""
    return not piece.alike or ID in piece.text_fields


def _bits(piece: Piece, stored: Content) -> Bools:
    if not piece.kept:
        return np.ones(len(stored.numbers), bool)
    return np.unpackbits(np.frombuffer(piece.kept, np.uint8), count=len(stored.numbers)).view(bool)


def _only(content: Content, rows: Bools) -> Content:
    return Content(content.numbers[rows], content.texts[rows] if len(content.texts) else content.texts)


def _anchors(hashes: Hashes) -> Hashes:
    """Evenly spread and at both ends, so that any long overlap has one, and so has a short one at an end."""
    return np.append(hashes[:: max(1, min(_ANCHOR_EVERY, len(hashes) // _LEAST_ANCHORS))], hashes[-1:])


def _split(hashes: Hashes) -> tuple[np.ndarray, np.ndarray]:
    return hashes.view(np.int64) & (_SLOTS - 1), (hashes // _SLOTS).astype(np.uint32)
