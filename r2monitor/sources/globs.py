"""Which files a path means. It may be a file, a folder or a glob."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import PurePath

from r2monitor.sources.delta import DeltaTables

# What Spark, Hadoop and Delta put beside their output: unfinished attempts, markers and checksums.
_NOT_DATA = re.compile(
    r"(^|/)(_temporary|_delta_log|_spark_metadata|_change_data|\.spark-staging[^/]*)/"
    r"|(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_[^/]*|[^/]*\.crc)$"
)


def matching(pattern: str) -> list[str]:
    """A folder stands for everything below it that is not hidden. Folders may be among the results."""
    if os.path.isfile(pattern):
        return [pattern]
    return only_data(glob.glob(_as_glob(pattern), recursive=True), str(root_of(pattern)))


def only_data(paths: Iterable[str], root: str = ".") -> list[str]:
    """Leaves out a table's bookkeeping and its replaced files. The names within `root` are not judged."""
    tables, skip = DeltaTables(), 0 if root == "." else len(root)
    return [path for path in paths if not is_bookkeeping(path[skip:]) and not tables.leave_out(path)]


def is_bookkeeping(path: str) -> bool:
    return bool(_NOT_DATA.search(path))


class Glob:
    """Tells whether a path fits a pattern, though its file may be gone.

    >>> [Glob("logs/**/*.csv").fits(path) for path in ("logs/a.csv", "./logs/1/2/a.csv", "a.csv")]
    [True, True, False]
    """

    def __init__(self, pattern: str) -> None:
        self._pattern, self._parts = pattern, _parts(_as_glob(pattern))

    def fits(self, path: str) -> bool:
        return path == self._pattern or names_fit(_parts(path), self._parts)


def root_of(pattern: str) -> PurePath:
    """The folder that holds every match.

    >>> str(root_of("logs/eta/*/*.csv")), str(root_of("pairs.csv"))
    ('logs/eta', '.')
    """
    if os.path.isdir(pattern):
        return PurePath(pattern)
    return PurePath(*takewhile(lambda part: not glob.has_magic(part), PurePath(pattern).parent.parts))


def _as_glob(pattern: str) -> str:
    return os.path.join(glob.escape(pattern), "**", "*") if os.path.isdir(pattern) else pattern


def _parts(path: str) -> list[str]:
    return os.path.abspath(path).split(os.sep)


def names_fit(names: Sequence[str], patterns: Sequence[str]) -> bool:
    for n, pattern in enumerate(patterns):
        if pattern == "**":
            return any(names_fit(names[rest:], patterns[n + 1 :]) for rest in range(n, len(names) + 1))
        if n == len(names) or not (names[n] == pattern or fnmatchcase(names[n], pattern)):
            return False
    return len(names) == len(patterns)
