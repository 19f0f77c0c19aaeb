"""The thread that takes one process's records from its outbox to the daemon."""

import threading
from collections import deque

from r2monitor.client.counts import Tally, log
from r2monitor.client.outbox import Outbox
from r2monitor.client.sender import RefusedError, Sender, StoppedError

_INTERVAL_SECONDS = 0.25  # for which records gather
_PAUSE_SECONDS = 5  # after a refusal
_TOO_LARGE = 413


class Courier:
    def __init__(self, sender: Sender, path: str, outbox: Outbox) -> None:
        self.outbox, self.tally = outbox, Tally()
        self._sender, self._path = sender, path
        self._flushes: deque[threading.Event] = deque()  # each is set after the next whole round
        self._hurry, self._stopping = threading.Event(), threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="r2monitor", daemon=True).start()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._hurry.clear()
            asked = len(self._flushes)
            try:
                for key, body in self.outbox.batches():
                    self._deliver(key, body)
            except StoppedError:
                return
            except Exception as error:  # the records stay, since a token or a folder can be mended
                self.tally.warn("stuck", "cannot send records, and will keep trying: %s", error)
                self._stopping.wait(_PAUSE_SECONDS)
                continue
            for _ in range(asked):
                self._flushes.popleft().set()
            self._hurry.wait(_INTERVAL_SECONDS)

    def _deliver(self, key: str, body: bytes) -> None:
        try:
            self.tally.add_reply(self._sender.post(self._path, key, body, self._stopping))
        except RefusedError as error:
            if error.status != _TOO_LARGE:
                raise
            lines = body.splitlines(keepends=True)
            if half := len(lines) // 2:
                self._deliver(f"{key}.0", b"".join(lines[:half]))
                self._deliver(f"{key}.1", b"".join(lines[half:]))
            else:
                self.tally.drop("too_long", 1, error)

    def flush(self, timeout: float) -> bool:
        if self._stopping.is_set():
            return False
        self._flushes.append(done := threading.Event())
        self._hurry.set()
        return done.wait(timeout)

    def close(self, timeout: float) -> bool:
        """It does not wait for the thread, which may be in a request that hangs."""
        delivered = self.flush(timeout)
        self._stopping.set()
        self._hurry.set()
        if lost := self.outbox.close():
            self.tally.drop("unsent", lost, "the client closed before the daemon answered; set spool")
        elif not delivered:
            log.warning("closed before all records were sent. They stay in the spool for the next client.")
        return delivered
