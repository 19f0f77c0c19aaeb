"""A watch is one input of one model. It learns that input's bins from the first values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from r2monitor.core.arrays import Bools, Ints, Table, blank_row, group_by, grown
from r2monitor.stats.inputs import bins as b
from r2monitor.stats.inputs.blocks import BLOCK, NO_CODE, Measured
from r2monitor.stats.tallies import Rows
from r2monitor.store.input_schema import Extremes, SavedInput, SavedWatchTable
from r2monitor.store.schema import as_table

_WATCH = blank_row(centre=np.nan, scale=np.nan, open=np.zeros(BLOCK, np.uint32))
_MOST_CATEGORIES = b.FIRST_NUMBER - b.FIRST_CATEGORY
_FEWEST_TO_NAME, _COMMON_SHARE, _LONGEST_NAME = 20, 0.01, 40


class Watches:
    """A watch's number indexes `table`."""

    def __init__(self, saved: SavedWatchTable | None, known: Sequence[tuple[int, SavedInput]]) -> None:
        self.table: Table = as_table(saved, _WATCH) if saved else np.zeros(0, _WATCH.dtype)
        self.known = dict(known)
        self.of_model: dict[int, dict[str, int]] = {}
        for number, watch in known:
            self.of_model.setdefault(watch.model, {})[watch.input] = number

    def add(self, model: int, name: str) -> None:
        number = len(self.known)
        if number in self.known:
            number = min(set(range(number)) - self.known.keys())
        self.table = grown(self.table, number + 1, _WATCH)
        self.known[number] = SavedInput(model, name, [Extremes()])
        self.of_model.setdefault(model, {})[name] = number

    def remove(self, number: int) -> None:
        watch, self.table[number] = self.known.pop(number), _WATCH
        del self.of_model[watch.model][watch.input]

    def models(self) -> Ints:
        """By watch."""
        model = np.zeros(len(self.table), np.int64)
        model[list(self.known)] = [one.model for one in self.known.values()]
        return model

    def with_category_bins(self, watch: int, codes: b.Codes, learn: bool) -> b.Codes:
        """Categories get bins in the order in which they first come, while there are any left."""
        if codes.max(initial=0) < b.CATEGORY:
            return codes
        own, distinct = self.known[watch], pa.array(codes).dictionary_encode()
        found, categories = distinct.dictionary.to_numpy(), own.categories
        is_category = found >= b.CATEGORY
        words = found[is_category].tolist()
        if learn and (room := _MOST_CATEGORIES - len(categories)):
            for code in [code for code in words if code not in categories][:room]:
                categories[code] = b.FIRST_CATEGORY + len(categories)
                own.unusual_bins.append(categories[code])
        mapped: b.Codes = found.copy()
        mapped[is_category] = [
            categories.get(code) or b.OTHER + code % (b.FIRST_CATEGORY - b.OTHER) for code in words
        ]
        places: Ints = distinct.indices.to_numpy()
        return mapped.take(places)

    def bins(self, watch: Ints, codes: b.Codes | Ints) -> Ints:
        """`watch` is by row, or one for all. A number keeps its code until its watch has learned its bins."""
        centre, scale = self.table["centre"].take(watch), self.table["scale"].take(watch)
        binned: Bools = (codes >= b.BINS) & (scale == scale)
        bins = b.number_bins(b.numbers_of(codes), centre, scale)
        return bins if binned.all() else np.where(binned, bins, codes)

    def learn_bins(self, owners: Ints, rows: b.Codes, measures: list[Measured]) -> None:
        """From the first block with numbers, for each watch that has yet to."""
        for row in np.isnan(self.table["scale"].take(owners)).nonzero()[0].tolist():
            own = measures[row]
            if own.numbers < own.size and np.isnan((watch := self.table[owners[row]])["scale"]):
                watch["centre"], watch["scale"] = b.grid_for(rows[row, own.numbers : own.size])

    def histograms(self, owners: Ints, generation: Ints, rows: b.Codes) -> Rows:
        """Of blocks, by watch and generation. Those of generation -1 are left out."""
        group, last = group_by(owners, generation)
        bins = np.minimum(self.bins(owners[:, None], np.where(rows == NO_CODE, b.MISSING, rows)), b.BINS - 1)
        bins += b.BINS * group[:, None]
        counts = np.bincount(bins.reshape(-1), minlength=len(last) * b.BINS).reshape(-1, b.BINS)
        counts[:, b.MISSING] -= np.bincount(group, (rows == NO_CODE).sum(axis=1)).astype(np.int64)
        group, used = (counts * (generation[last, None] >= 0)).nonzero()
        return Rows(
            owners[last[group]], used, generation[last[group]], counts[None, group, used].astype(float)
        )

    def name_common(self, watch: int, codes: b.Codes, texts: pa.Array) -> None:
        """Keeps the names of categories that are common, or that an alarm is about, and no others."""
        own = self.known[watch]
        present = np.bincount(codes[codes < b.BINS], minlength=b.FIRST_CATEGORY + len(own.categories))
        counts = present + np.pad(own.counts, (0, len(present) - len(own.counts))).astype(np.int64)
        own.counts = counts.tolist()
        episodes = [one for one, _ in own.past] + ([own.suspicion.episode] if own.suspicion else [])
        common = counts >= max(_FEWEST_TO_NAME, _COMMON_SHARE * counts.sum())
        common[[one.bin for one in episodes if one.start and counts[one.bin] >= _FEWEST_TO_NAME]] = True
        holds_ids = counts[b.OTHER : b.FIRST_CATEGORY].sum() > counts[b.FIRST_CATEGORY :].sum()
        common &= not (holds_ids or own.holds_numbers)
        own.names = {category: name for category, name in own.names.items() if common[category]}
        for category in (common & (present > 0))[b.FIRST_CATEGORY :].nonzero()[0] + b.FIRST_CATEGORY:
            if category not in own.names:
                name = texts[int((codes == category).argmax())].as_py()
                if "@" not in name and len(name) <= _LONGEST_NAME:
                    own.names[int(category)] = name
        for episode in episodes:
            episode.category = own.names.get(episode.bin)
