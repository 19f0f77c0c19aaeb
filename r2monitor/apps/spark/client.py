"""What the job asks of the daemon."""

import logging
import threading
from collections.abc import Iterable

from r2monitor.client.sender import Sender
from r2monitor.config.schema import Config
from r2monitor.core.errors import UserError

log = logging.getLogger(__name__)


class Client:
    def __init__(self, url: str, config: Config, stopping: threading.Event) -> None:
        self._stopping = stopping
        try:
            self._sender = Sender(url, config.http.token.get_secret_value() if config.http.token else None)
        except ValueError as error:
            raise UserError(f"--to: {error} The job sends the config's http.token.") from None
        self._warned: set[str] = set()

    def check(self, sources: Iterable[str]) -> None:
        """Finds a wrong address or token, and a daemon that would count every pair a second time."""
        self.send(None, b"")
        metrics = self._sender.request("GET", "/metrics", None, {}, self._stopping).decode()
        for name in sources:
            if f'\nr2monitor_source_up{{source="{name}"}}' in metrics:
                raise UserError(
                    f"The daemon reads the source '{name}' itself, so every pair would count twice. Start it "
                    "with `r2monitor spark CONFIG --daemon`. If its source is another one, rename either."
                )

    def send(self, key: str | None, body: bytes) -> int:
        """Returns how many summaries the daemon accepted."""
        reply = self._sender.post("/v1/moments", key, body, self._stopping)
        if reply["rejected"]:
            log.warning(
                "the daemon rejected summaries: %s, such as %s", reply["rejected"], reply["errors"][0]
            )
        if reply["late"]:
            log.warning("%d summaries were older than the daemon's longest window", reply["late"])
        for warning in set(reply.get("warnings", ())) - self._warned:
            self._warned.add(warning)
            log.warning("the daemon warns: %s", warning)
        return int(reply["accepted"])
