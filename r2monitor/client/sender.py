"""Makes requests to a daemon, and waits for it while it is away."""

import http.client
import json
import logging
import random
import ssl
import threading
import time
from contextlib import closing
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from r2monitor.core.errors import UserError

_TIMEOUT_SECONDS = 120
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5
_LONGEST_RETRY_AFTER_SECONDS = 600
_WARNING_INTERVAL_SECONDS = 60

log = logging.getLogger("r2monitor.client")


class StoppedError(Exception):
    """The sender was told to stop before the daemon had answered."""


class RefusedError(UserError):
    """Asking again will not help until someone mends something, such as the token."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Sender:
    """Follows no redirect and uses no proxy: either could answer 200 for a body that never arrived."""

    def __init__(self, url: str, token: str | None) -> None:
        """Raises ValueError for a URL or a token that cannot be used. The message quotes neither."""
        try:
            self._url = urlsplit(url)
            sound = self._url.scheme in ("http", "https") and self._url.hostname and self._url.port != 0
        except ValueError:
            sound = False
        if "@" in url:
            raise ValueError("the URL takes no user or password. The daemon's token is given on its own.")
        if not sound or " " in url or not url.isprintable():
            raise ValueError("expected a URL such as http://monitor:19722.")
        token = (token or "").strip()
        if not token.isprintable():
            raise ValueError("the token holds a control character.")
        self._headers = {"Authorization": f"Bearer {token}".encode()} if token else {}

    def post(self, path: str, key: str | None, body: bytes, stopping: threading.Event) -> dict[str, Any]:
        """The daemon's reply to some lines of JSON. However often they go under one key, they count once."""
        headers = {"Content-Type": "application/x-ndjson"} | ({"Idempotency-Key": key} if key else {})
        answer = self.request("POST", path, body, headers, stopping)
        try:
            reply: dict[str, Any] = json.loads(answer)
            if {"accepted", "rejected", "late", "errors"} <= reply.keys():
                return reply
        except (ValueError, AttributeError):
            pass
        raise RefusedError(f"{self._url.netloc} does not answer like an r2monitor daemon.")

    def request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], stopping: threading.Event
    ) -> bytes:
        """Tries until the daemon answers. Raises RefusedError or StoppedError."""
        pause, warning_due = _FIRST_PAUSE_SECONDS, 0.0
        while not stopping.is_set():
            retry_after = 0
            try:
                with closing(self._connection()) as connection:
                    connection.request(
                        method, self._url.path.rstrip("/") + path, body, {**self._headers, **headers}
                    )
                    response = connection.getresponse()
                    status, answer = response.status, response.read()
            except ssl.SSLCertVerificationError as error:
                raise RefusedError(
                    f"{self._url.netloc}: {error.verify_message}. Name a private CA in SSL_CERT_FILE."
                ) from None
            except (OSError, http.client.HTTPException) as error:
                trouble = str(error)
            else:
                if status in (200, 422):
                    return answer
                trouble = f"{status} {' '.join(answer[:200].decode(errors='replace').split())}"
                if status < 500 and status not in (408, 429):
                    raise RefusedError(f"The daemon at {self._url.netloc} refused {path}: {trouble}", status)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    retry_after = min(int(asked[:9]), _LONGEST_RETRY_AFTER_SECONDS)
            if time.monotonic() >= warning_due:
                log.warning("waiting for the daemon at %s: %s", self._url.netloc, trouble)
                warning_due = time.monotonic() + _WARNING_INTERVAL_SECONDS
            # Spread out, so that workers do not all return at once, without using the program's generator.
            stopping.wait(max(retry_after, pause * random.SystemRandom().uniform(0.5, 1)))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        raise StoppedError

    def _connection(self) -> http.client.HTTPConnection:
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(self._url.netloc, timeout=_TIMEOUT_SECONDS, context=self._tls)
        return http.client.HTTPConnection(self._url.netloc, timeout=_TIMEOUT_SECONDS)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()  # once, since it reads every CA's certificate
