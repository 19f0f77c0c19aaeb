"""Paths in buckets, such as `s3://name/logs/*.csv?region=eu-north-1`."""

import re
from typing import NamedTuple

# A ? may also be a glob's, so options are known by their shape.
_URL = re.compile(r"([a-z][a-z0-9]*://([^/?]*))/?(.*?)(\?\w+=.*)?", re.DOTALL)


class Url(NamedTuple):
    bucket: str  # with its scheme
    pattern: str
    options: str  # they may hold a secret

    @property
    def shown(self) -> str:
        return f"{self.bucket}/{self.pattern}"


def is_url(path: str) -> bool:
    return bool(_URL.fullmatch(path))


def split_url(path: str) -> Url:
    """
    >>> split_url("s3://name/day-?/*.csv?region=eu-north-1")
    Url(bucket='s3://name', pattern='day-?/*.csv', options='?region=eu-north-1')
    """
    parts = _URL.fullmatch(path)
    assert parts
    if re.match(r"[^/]*://[^/@]*:.*@", path):
        raise ValueError(
            "a bucket's keys belong in the environment, such as AWS_ACCESS_KEY_ID, not in its path."
        )
    return Url(parts[1], parts[3], parts[4] or "")
