"""A source that has to wait for a network. A thread of its own fetches ahead, and outlives any failure."""

import logging
import re
import threading
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import SecretStr

from r2monitor.config.sources import SourceSettings
from r2monitor.core.errors import UserError
from r2monitor.sources.base import READ_BYTES, Source

AHEAD_BYTES = 2 * READ_BYTES  # how far the thread fetches ahead; more would leave the processor's cache
_RETRY_SECONDS = 1.0
_SECRET_KEY = re.compile(r"passw|passphrase|pwd|secret|token$|user\.info|key\.pem|config$|proxy|odbc_connect")

log = logging.getLogger(__name__)


class DownError(Exception):
    """Nothing can be read for now. The message is for the log."""


class FetchingSource(Source):
    """Making one connects nowhere, so that `check` can. `start` does."""

    def __init__(self, settings: SourceSettings, title: str) -> None:
        self._title = title  # for the log
        self._secrets = sorted(_secrets_in(settings.model_dump(warnings=False)), key=len, reverse=True)
        self._starting = True  # until the first step has ended, well or not
        self._reached = False  # whether the server has answered about every lane since the last failure
        self._down = False  # whether the last step failed
        self._reported: set[str] = set()
        self._closing, self._taken = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=settings.type, daemon=True)

    @abstractmethod
    def _step(self) -> set[str]:
        """Fetches a little, and sets `_reached`. If it raises, it is tried again.

        Returns the problems that keep only a part from being read, for the log.
        """

    @abstractmethod
    def _disconnect(self) -> None: ...

    def start(self) -> None:
        self._thread.start()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                problems = self._step()
                self._down = self._starting = False
                self._report(problems)
            except Exception as error:  # whatever it was, the thread must live to try again
                self._down, self._reached, self._starting = True, False, False
                self._report({str(error) or repr(error)})
                self._closing.wait(_RETRY_SECONDS)
        self._disconnect()

    def _report(self, problems: set[str]) -> None:
        """Logs each cause once an outage. Digits are ignored, since clients put in durations."""
        for problem in problems:
            if (cause := re.sub(r"\d+", "", problem)) not in self._reported:
                self._reported.add(cause)
                log.warning("%s: cannot read, and will keep trying: %s", self._title, self._redacted(problem))
        if self._reported and self._reached and not problems:
            self._reported.clear()
            log.info("%s: reading again", self._title)

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _refusal(self, setting: str, error: object) -> UserError:
        return UserError(f"{self._title}: {setting}: {self._redacted(str(error))}")

    def _wait_for_writer(self, seconds: float) -> None:
        self._taken.wait(seconds)
        self._taken.clear()

    def close(self) -> None:
        self._closing.set()
        self._taken.set()
        if self._thread.is_alive():
            self._thread.join(0.5)  # enough for a sound connection; a stuck one ends in its own time


def _secrets_in(settings: Mapping[str, Any]) -> set[str]:
    """What must be cut out of a client library's messages."""
    found = set()
    for key, value in settings.items():
        if isinstance(value, Mapping):
            found |= _secrets_in(value)
        elif isinstance(value, SecretStr) and key == "url":
            parts = urlsplit(value.get_secret_value())
            found |= {parts.password or "", unquote(parts.password or "")}
            found |= {text for name, text in parse_qsl(parts.query) if _SECRET_KEY.search(name)}
        elif isinstance(value, SecretStr) and _SECRET_KEY.search(key):
            found.add(value.get_secret_value())
    return found - {""}
