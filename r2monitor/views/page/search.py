"""Matches names as people type them. `fold` in page.js does the same for the report."""

import unicodedata
from collections.abc import Callable

_STROKES = str.maketrans("øłđı", "oldi")  # which Unicode does not split into a letter and an accent


def _fold(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).lower().translate(_STROKES)
    return letters if letters.isascii() else "".join(c for c in letters if not unicodedata.combining(c))


def matcher(typed: str) -> Callable[[str], bool]:
    """
    >>> matcher(" sao P")("São Paulo"), matcher("tromso")("Tromsø"), matcher("rio")("Oslo")
    (True, True, False)
    """
    wanted = _fold(typed.strip())
    return lambda name: wanted in _fold(name)
