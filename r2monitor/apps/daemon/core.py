"""The daemon's state and every change to it. It has no thread and no clock: `now` is an argument."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec

from r2monitor.apps.daemon.submissions import Frame, Reply, Submission, merged, replies, rows_of_each
from r2monitor.config.schema import Config
from r2monitor.config.sources import HttpSettings
from r2monitor.core.batch import Summaries
from r2monitor.core.timebase import SECOND
from r2monitor.decode.payload import Payload
from r2monitor.engine.engine import Engine
from r2monitor.engine.findings import Kind, present_findings
from r2monitor.engine.snapshot import SeriesKey, Timeline
from r2monitor.sources.backlog import Backlog
from r2monitor.sources.base import SourceStatus
from r2monitor.sources.group import Sources
from r2monitor.store.checkpoint import STORAGE_ERRORS, Checkpoint, is_disk_full
from r2monitor.store.journal import Journal
from r2monitor.store.rejects import RejectsFile
from r2monitor.store.replies import Replies
from r2monitor.store.schema import SavedState
from r2monitor.views.daemon import DaemonView, Health
from r2monitor.views.formats import Calendar
from r2monitor.views.statements import statements
from r2monitor.views.words import log_line, printable

_MIN_CHECKPOINT_INTERVAL = 5 * SECOND
_CHECKPOINT_SHARE = 30  # the interval is at least this many times what a checkpoint took
_ENOUGH_TO_JUDGE = 1000  # records, after which a field that none had is worth a warning
_FINDINGS_INTERVAL = 30 * SECOND
_LOGGED_FINDINGS = (
    Kind.no_labels,
    Kind.worse_than_mean,
    Kind.nothing_matches,
    Kind.reused_ids,
    Kind.shared_ids,
    Kind.no_predictions,
    Kind.worse_than_baseline,
)
_PLAIN = HttpSettings(type="http")
_UNAVAILABLE = Reply(503, b'{"error":"the state cannot be written; is the disk full?"}')

log = logging.getLogger(__name__)


class Core:
    """One thread calls everything but `view` and `view_if_flushed`, which only read."""

    def __init__(self, config: Config, now: int) -> None:
        self._lock = threading.Lock()  # held while state changes or is viewed, but not while it is saved
        self._checkpoint = Checkpoint(config.state_dir)
        saved, db = self._checkpoint.load(), self._checkpoint.db
        self._journal = Journal(config.state_dir, saved.journal if saved else 0)
        self._replies, self._backlog = Replies(db), Backlog(saved.backlog if saved else ())
        self._engine = Engine(config, now, self._checkpoint, saved.engine if saved else None)
        self._engine.tally.logs, self.interrupt = True, self._engine.interrupt
        self.sources = Sources(saved.sources if saved else [])
        self.health = Health(checkpoint_time=saved.time if saved else None)
        self._use(config)
        for content in self._journal.frames():
            self._apply(msgspec.msgpack.decode(content, type=Frame))
        self._engine.resume(saved.time if saved else 0, now)
        # Only now: the journal's rejects are there already.
        self._engine.tally.file = self._rejects = RejectsFile(config.state_dir)
        self.sources.configure(config.named_sources())
        self._statuses = self.sources.statuses()
        self._changed, self._checkpoint_due = True, now
        self._findings: set[tuple[str, Kind]] = set()
        self._findings_read = now

    def _use(self, config: Config) -> None:
        self.config = config
        self._named, self._settings = config.named_sources(), config.model_settings()
        self._fields_judged = False

    def reconfigure(self, config: Config, now: int) -> None:
        self.sources.configure(config.named_sources())
        with self._lock:
            self._statuses = self.sources.statuses()
            self._use(config)
            self._engine.configure(config, now)
        self.save(now)  # so that the journal never holds requests from under another config

    def submit(self, submissions: list[Submission], now: int) -> list[Reply]:
        """Journals the requests with one sync, applies them, and returns their replies."""
        answers: dict[bytes | int, Reply] = {}
        fresh: dict[bytes | int, Submission] = {}
        for one in submissions:
            if one.key and (saved := self._replies.get(one.key)):
                status, body = msgspec.msgpack.decode(saved)
                answers[one.key] = Reply(status, body, repeated=True)
            else:
                fresh.setdefault(one.key or id(one), one)
        if fresh:
            frame = Frame(now, list(fresh.values()))
            answers |= zip(
                fresh,
                self._apply(frame) if self._journalled(frame) else [_UNAVAILABLE] * len(fresh),
                strict=True,
            )
        return [answers[one.key or id(one)] for one in submissions]

    def _journalled(self, frame: Frame) -> bool:
        if self.health.writable:
            content = msgspec.msgpack.encode(frame)
            try:
                if not self._journal.is_full_for(len(content)) or self.save(frame.arrived):
                    self._making_room(lambda: self._journal.append(content))
            except OSError as error:
                self._storage_failed(error, frame.arrived)
        return self.health.writable

    def _apply(self, frame: Frame) -> list[Reply]:
        answers = []
        with self._lock:
            for run, payload in merged(frame.submissions):
                answers += self._apply_run(run, payload, frame.arrived)
        for one, reply in zip(frame.submissions, answers, strict=True):
            if one.key:
                self._replies.put(one.key, msgspec.msgpack.encode(reply[:2]))
        self._changed = True
        return answers

    def _apply_run(self, run: list[Submission], payload: Payload, now: int) -> list[Reply]:
        source, warnings = run[0].source, []
        if run[0].moments:
            summaries, columns = self._engine.intake.summaries(source, payload, now)
            added = self._engine.add(summaries, now)
            warnings = self._count_window_warnings(summaries)
        else:
            # After a crash, the journal may name a source that the config no longer has.
            records, columns = self._engine.intake.records(
                source, self._named.get(source, _PLAIN), payload, now, now, partial(rows_of_each, run)
            )
            added = self._engine.add(records, now)
        return replies(run, columns, added, warnings)

    def _count_window_warnings(self, summaries: Summaries) -> list[str]:
        return [
            f"moments cannot feed the count window {window.name} of model {model!r}; use time windows"
            for model in dict.fromkeys(summaries.model.values[code] for code in summaries.model.used())
            for window in self._settings.get(model, self._settings[None]).windows
            if window.kind == "count"
        ]

    def pull(self, now: int) -> bool:
        """Reads once from every source. Returns whether there may be more at once."""
        if not self.health.writable:
            return False
        chunks = list(self.sources.read(self._backlog.waiting))
        if not chunks and not self._backlog:
            return self.sources.busy()
        with self._lock:
            for source, (lane, payload) in chunks:
                records, _ = self._engine.intake.records(
                    source, self._named.get(source, _PLAIN), payload, now, now
                )
                self._backlog.offer((source, lane), records)
            released = self._backlog.release(self.sources.behind())
            if released:
                self._engine.add(released, now)
        self._changed = True
        for note in self._engine.repeats.take_notes():
            log.warning("%s", note)
        return bool(chunks or released) or self.sources.busy()

    def advance(self, now: int) -> bool:
        """Does what time calls for, checkpoints included. Returns whether there is more to do at once."""
        statuses = self.sources.statuses()
        reachable = all(status.up or status.ended for status in statuses.values())
        with self._lock:
            self._statuses = statuses
            if not (reachable and self.health.writable):
                self.interrupt()
            more = self._engine.advance(
                now, reachable and not self.sources.behind(), not self.health.writable
            )
        self._changed |= self._log_events() or more
        self._log_absent_fields()
        self._log_findings(now)
        pressing = self.health.writable and self._engine.needs_saving
        if pressing or (self._changed and now >= self._checkpoint_due):
            self.save(now)
        elif not self._changed:  # so that a burst after a rest is saved once, not at its first record too
            self._checkpoint_due = max(self._checkpoint_due, now + _MIN_CHECKPOINT_INTERVAL)
        return more

    def _log_absent_fields(self) -> None:
        if not self._fields_judged and self._engine.intake.rows_read >= _ENOUGH_TO_JUDGE:
            self._fields_judged = True
            for note in self._engine.intake.absent_fields():
                log.warning("%s", note)

    def _log_events(self) -> bool:
        with self._lock:
            events = self._engine.take_events()
        for event in events:
            log.log(*log_line(event))
        return bool(events)

    def _log_findings(self, now: int) -> None:
        """Those that no event tells of, when they appear."""
        if 0 <= now - self._findings_read < _FINDINGS_INTERVAL:
            return
        with self._lock:
            models = self._engine.models(now)
        before, self._findings, self._findings_read = self._findings, set(), now
        for model in models:
            found = [one for one in present_findings(model, now) if one.kind in _LOGGED_FINDINGS]
            self._findings.update((model.name, one.kind) for one in found)
            for new in statements(
                model, [one for one in found if (model.name, one.kind) not in before], Calendar(now=now)
            ):
                log.warning("model %s: %s: %s", printable(model.name), new.title, new.text)
        # After a crash, the time since the checkpoint counts as downtime, which must not undo "No labels".
        self._changed |= bool(self._findings - before)

    def reset_model(self, name: str, now: int) -> Reply:
        return self._change_model(name, "reset", lambda: self._engine.reset(name), now)

    def delete_model(self, name: str, now: int) -> Reply:
        return self._change_model(name, "deleted", lambda: self._engine.delete(name), now)

    def _change_model(self, name: str, done: str, change: Callable[[], bool], now: int) -> Reply:
        if not self.health.writable:
            return _UNAVAILABLE
        with self._lock:
            found = change()
            self._engine.configure(self.config, now)  # a listed model starts again, empty
        if not found:
            return Reply(404, b'{"error":"no such model"}')
        log.info("model %r was %s", name, done)
        return Reply(200, msgspec.json.encode({done: name})) if self.save(now) else _UNAVAILABLE

    def save(self, now: int) -> bool:
        """The order matters: the journal and the sources let go only of what the checkpoint holds."""
        started = time.monotonic()
        try:
            self._making_room(lambda: self._write_checkpoint(now))
        except STORAGE_ERRORS as error:
            self._storage_failed(error, now)
            return False
        self._journal.start_next()
        self._checkpoint.fold_log()  # in case that needed the journal's space
        for source in self.sources.open.values():
            source.saved()
        if not self.health.writable:
            log.info("the state can be written again; resuming")
        took = time.monotonic() - started
        self.health.writable, self.health.checkpoint_time, self.health.checkpoint_seconds = True, now, took
        self._changed = False
        self._checkpoint_due = now + max(_MIN_CHECKPOINT_INTERVAL, int(_CHECKPOINT_SHARE * took * SECOND))
        return True

    def _write_checkpoint(self, now: int) -> None:
        with self._lock:
            self._engine.write_files()
            engine = self._engine.saved()
        self._log_events()
        state = SavedState(
            now, self._journal.generation + 1, engine, self._backlog.saved(), [*self.sources.state()]
        )
        self._checkpoint.save(state, [*self._engine.unsaved, self._replies])

    def _making_room(self, write: Callable[[], None]) -> None:
        while True:
            try:
                return write()
            except STORAGE_ERRORS as error:
                self._checkpoint.fold_log()
                if not (is_disk_full(error) and (freed := self._free_space())):
                    raise
                log.warning("deleted %s, because the disk is full", freed)

    def _free_space(self) -> object:
        """Says what gave way: copies of rejected records, and then matched ids. Nothing waits for those."""
        with self._lock:
            return self._rejects.delete_oldest() or (
                self._engine.forget_matched(disk_is_full=True) and "the oldest matched ids"
            )

    def _storage_failed(self, error: Exception, now: int) -> None:
        if self.health.writable:
            log.error(
                "cannot write to %s: %s. Input is paused until there is room.", self.config.state_dir, error
            )
        self.health.writable, self._changed, self._checkpoint_due = False, True, now + SECOND
        self.health.checkpoint_failures += 1

    def view_if_flushed(self, now: int) -> DaemonView | None:
        view = None if self._engine.needs_flush else self.view(now)
        return view if view and view.flushed else None  # pairs may have come in between

    def flush(self) -> None:
        """Lets `view` show every pair that has been taken."""
        with self._lock:
            self._engine.flush()

    def view(self, now: int) -> DaemonView:
        with self._lock:
            http = {name: SourceStatus(self.health.writable) for name in self.config.named_sources()}
            return DaemonView(
                now=now,
                snapshot=replace(self._engine.snapshot(now), timelines=partial(self._timelines, now=now)),
                config=self.config,
                sources=http | self._statuses,
                records=dict(self._engine.tally.records),
                rejected=dict(self._engine.tally.rejected),
                skipped=dict(self._engine.tally.skipped),
                recent_rejects=list(self._engine.tally.recent),
                health=replace(self.health, state_bytes=self._checkpoint.size()),
                flushed=not self._engine.needs_flush,
            )

    def _timelines(self, key: SeriesKey, now: int) -> list[Timeline]:
        with self._lock:
            return self._engine.timelines(key, now)

    def close(self) -> None:
        """Does not save."""
        for source in self.sources.open.values():
            source.close()
        self._journal.close()
        self._engine.close()
        self._checkpoint.close()
