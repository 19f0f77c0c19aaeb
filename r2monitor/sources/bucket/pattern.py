"""Which objects a bucket's path means. Keys are written from the bucket's top, with no / at either end."""

import glob
import posixpath
from itertools import takewhile

from r2monitor.config.urls import split_url
from r2monitor.sources.globs import is_bookkeeping, names_fit


class Pattern:
    """
    >>> [Pattern("s3://b/logs/**/*.csv").fits(key) for key in ("logs/1/a.csv", "logs2/a.csv", "logs/.a.csv")]
    [True, False, False]
    """

    def __init__(self, path: str) -> None:
        self.url = split_url(path)
        self._names = [name for name in self.url.pattern.split("/") if name]
        self.is_glob = glob.has_magic(self.url.pattern)
        self.root = "/".join(takewhile(lambda name: not glob.has_magic(name), self._names))  # of every match

    def url_of(self, key: str) -> str:
        return f"{self.url.bucket}/{key}"

    def fits(self, key: str) -> bool:
        """As on a disk, a folder stands for all below it, and what is hidden or bookkeeping is left out."""
        below = key[len(self.root) :]
        if not f"{key}/".startswith(posixpath.join(self.root, "")) or "/." in f"/{below}":
            return False
        return not is_bookkeeping(below) and (not self.is_glob or names_fit(key.split("/"), self._names))

    def fits_url(self, url: str) -> bool:
        return url.startswith(top := self.url_of("")) and self.fits(url.removeprefix(top))
