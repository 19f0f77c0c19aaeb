"""Finds a bucket's new objects without listing all the old ones each time."""

import heapq
import posixpath
import time

from r2monitor.sources.bucket.store import Entry, Store

# Whole listings are so far apart that they average this many entries a second: half a request of S3's.
_LISTED_PER_SECOND = 500
_ACTIVE_FOLDERS = 8
_SMALL_FOLDER = 2000  # entries; a larger one waits for the whole listing


class News:
    """Writers keep to the folders that they wrote to last, or make new ones beside those, as for each hour.

    So between whole listings, it looks only there and in the folders above.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._whole_due = store, 0.0
        self._lengths: dict[str, int] = {}  # the number of entries right in each known folder
        self._active: dict[str, int] = {}  # when each of the folders last written to was

    def look(self) -> tuple[list[Entry], bool]:
        """Objects that may be new, and whether they are all that there are."""
        whole = time.monotonic() >= self._whole_due
        if whole:
            objects, folders, length = self._store.everything()
            self._whole_due = time.monotonic() + length / _LISTED_PER_SECOND
            self._lengths, self._active = {self._store.root: 0}, {}
            self._learn(objects, folders)
        else:
            objects = [entry for folder in self._watched() for entry in self._look_in(folder)]
        for entry in objects:
            folder = posixpath.dirname(entry.key)
            self._active[folder] = max(entry.changed, self._active.get(folder, 0))
        self._active = dict(
            heapq.nlargest(_ACTIVE_FOLDERS, self._active.items(), key=lambda item: item[::-1])
        )
        return objects, whole

    def _learn(self, objects: list[Entry], folders: list[str]) -> None:
        self._lengths |= dict.fromkeys(folders, 0)
        for parent in map(posixpath.dirname, (*folders, *(entry.key for entry in objects))):
            if parent in self._lengths:
                self._lengths[parent] += 1

    def _watched(self) -> list[str]:
        watched = {self._store.root}
        for folder in self._active:
            while folder not in watched and folder in self._lengths:
                watched.add(folder)
                folder = posixpath.dirname(folder)
        return sorted(folder for folder in watched if self._lengths[folder] <= _SMALL_FOLDER)

    def _look_in(self, folder: str) -> list[Entry]:
        objects, folders, self._lengths[folder] = self._store.listing(folder, recursive=False)
        for new in [one for one in folders if one not in self._lengths]:
            below = self._store.listing(new, recursive=True)
            self._learn(below.objects, [new, *below.folders])
            objects += below.objects
        return objects
