"""Reads every partition of some Kafka topics. It joins no group: the checkpoint has the offsets."""

import logging
import time
from contextlib import suppress
from itertools import compress, count, groupby
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from r2monitor.config.sources import KafkaSettings
from r2monitor.core.arrays import Ints
from r2monitor.core.batch import NO_TIME
from r2monitor.core.timebase import FOREVER
from r2monitor.decode.payload import Body, Envelope
from r2monitor.decode.presets.message import envelope
from r2monitor.sources.broker import BrokerSource
from r2monitor.sources.fetching import AHEAD_BYTES, DownError
from r2monitor.sources.kafka_admin import Admin
from r2monitor.sources.kafka_offsets import Jump, Offsets
from r2monitor.sources.kafka_partition import Partition, Position
from r2monitor.sources.kafka_settings import client_settings
from r2monitor.sources.kafka_topic_ids import TopicIds

_BATCH, _POLL_SECONDS, _PROBE_SECONDS, _STALL_SECONDS = 2_000, 0.2, 3.0, 15.0
_HASTY_SECONDS = 2  # for an answer from a broker that may be down
_PATIENT_SECONDS = 10  # on a sound connection, an answer may have to queue behind a large fetch
_HELD_BYTES = 32 * AHEAD_BYTES  # the most that partitions queue while they wait for one with nothing yet

log = logging.getLogger(__name__)


class KafkaSource(BrokerSource):
    def __init__(self, settings: KafkaSettings, position: Any) -> None:
        super().__init__(settings, position)
        self._topics, self._partitions = settings.topics, dict[str, Partition]()
        self._positions = {name: Position(*saved) for name, saved in self._positions.items()}
        self._has_controller = False  # the broker that gives topics' ids; some imitations of Kafka have none
        self._outdated = False  # whether the consumer may remember a topic that has been replaced
        self._flowing = False  # whether the last batch of messages was full
        self._error, self._probe_due, self._missing = "", 0.0, set[str]()
        self._on_disk: dict[str, Position] = {}
        try:
            self._client = client_settings(settings)
        except ValueError as error:
            raise self._refusal("client", error) from None

    def start(self) -> None:
        try:
            self._consumer = self._new_consumer()
            self._admin = Admin(self._client, self._title)
        except KafkaException as error:
            raise self._refusal("client", error.args[0].str()) from None
        self._ids = TopicIds(self._admin, self._topics, self._title)
        self._offsets = Offsets(self._ids)
        super().start()

    def _new_consumer(self) -> Consumer:
        return Consumer(self._client | {"error_cb": self._note})

    def _replace_consumer(self) -> None:
        """librdkafka keeps a topic's leader epochs, and cannot read a new topic with lower ones."""
        self._unassign(*self._partitions.values())
        former, self._consumer = self._consumer, self._new_consumer()
        former.close()
        self._outdated, self._probe_due = False, 0

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # which never says why
            self._error = error.str()
        self._probe_due = min(self._probe_due, time.monotonic() + _POLL_SECONDS)

    def _fetch(self) -> None:
        try:
            if self._outdated:
                self._replace_consumer()
            if self._down or time.monotonic() >= self._probe_due:
                self._probe()
            self._commit()
            self._balance()
            starved = any(p.more and not p.queue for p in self._partitions.values())
            if starved or sum(p.size for p in self._partitions.values()) < AHEAD_BYTES:
                self._consume()
            else:
                self._wait_for_writer(_POLL_SECONDS)
            self._measure()
        except Exception as error:
            self._ids.end_rest()  # the outage may be why it got no answer
            # Each partition starts again from its own offset, so nothing in flight is lost.
            self._unassign(*self._partitions.values())
            self._consumer.consume(_BATCH, 0)  # runs the error callback
            if isinstance(error, KafkaException):
                raise DownError(self._error or error.args[0].str()) from None
            raise

    def _consume(self) -> None:
        messages = self._consumer.consume(_BATCH, _POLL_SECONDS)
        if messages:
            # The consumer reads on into a topic made anew without a word. That takes a pause in the flow.
            if not self._flowing:
                self._check_topic_ids()
            self._measure()  # marks every fetched partition as behind, before the writer can see any
            self._sort(messages)
        self._flowing = len(messages) == _BATCH

    def _probe(self) -> None:
        """Finds new partitions, and whether the brokers answer."""
        leaders = {topic: self._leaders(topic) for topic in self._topics}
        if {leader for of_topic in leaders.values() for leader in of_topic.values()} == {-1}:
            # As while a lone broker shuts down. Taken for an outage, it leaves a backlog in its order.
            raise DownError("no partition has a leader")
        for partition in self._partitions.values():
            if not leaders[partition.topic]:
                self._fail(partition, "it no longer exists")
            elif partition.number not in leaders[partition.topic]:
                self._fail(partition, None)  # the topic was made anew with fewer partitions
        found = [
            (self._partition(topic, number), leader)
            for topic, of_topic in leaders.items()
            for number, leader in of_topic.items()
        ]
        self._check_topic_ids()
        for partition, leader in found:
            if leader < 0:
                self._fail(partition, "it has no leader")
            elif partition.suspect:
                self._check_range(partition)
        self._error, self._probe_due = "", time.monotonic() + _PROBE_SECONDS

    def _leaders(self, topic: str) -> dict[int, int]:
        """Each partition's broker, or -1 if it has none."""
        timeout = _PATIENT_SECONDS if self._reached and not self._error else _HASTY_SECONDS
        metadata = self._consumer.list_topics(topic, timeout)
        self._use_cluster(metadata.cluster_id)
        self._has_controller = metadata.controller_id in metadata.brokers
        found = metadata.topics[topic]
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise DownError(f"topic {topic}: {found.error.str()}")
        if found.error and topic not in self._missing:
            log.warning("%s: there is no topic %s yet", self._title, topic)
            self._missing.add(topic)
        return {number: state.leader for number, state in found.partitions.items()}

    def _use_cluster(self, cluster: str | None) -> None:
        if self._offsets.enter(cluster):
            self._outdated = bool(self._partitions)
            self._unassign(*self._partitions.values())
            for partition in self._partitions.values():
                partition.position = Position()

    def _partition(self, topic: str, number: int) -> Partition:
        name = f"{topic}/{number}"
        if name not in self._partitions:
            saved = self._positions.get(name, Position())
            position = saved if self._offsets.holds_here(saved) else Position()
            self._partitions[name] = Partition(topic=topic, number=number, position=position)
            self._lanes = dict(self._partitions)
        return self._partitions[name]

    def _check_topic_ids(self) -> None:
        """Starts again at the beginning of a topic that was deleted and made anew."""
        if self._has_controller:
            self._ids.refresh(_PATIENT_SECONDS)
        for partition in self._partitions.values():
            if jump := self._offsets.by_topic_id(partition):
                self._unassign(partition)
                self._jump(partition, jump)

    def _check_range(self, partition: Partition) -> None:
        try:
            low, high = self._consumer.get_watermark_offsets(partition.at(), _HASTY_SECONDS)
        except KafkaException as error:
            self._fail(partition, error.args[0].str())
            return
        if jump := self._offsets.by_range(partition, low, high):
            self._jump(partition, jump)
        partition.suspect = False

    def _jump(self, partition: Partition, jump: Jump) -> None:
        """Goes on from another offset. Jumps with no reading between them are one gap."""
        offset, why, epoch, new_topic = jump
        self._outdated |= new_topic
        log.warning(
            "%s: %s was at offset %d, but %s; going on from %s",
            *(self._title, partition.name, partition.offset, why, offset if offset >= 0 else "its start"),
        )
        self._advance(partition, offset, epoch)
        self._put(partition, [], [], partition.position, gap=not partition.jumped)
        partition.jumped = True

    def _advance(self, partition: Partition, offset: int, epoch: int | None) -> None:
        partition.position = self._offsets.position(partition.topic, offset, epoch)

    def _fail(self, partition: Partition, why: str | None) -> None:
        """Stops reading it until a probe finds it sound."""
        self._unassign(partition)
        partition.problem = why and f"{partition.name}: {why}"
        partition.suspect, partition.more = True, False
        if not why:
            partition.unfetched = 0

    def _balance(self) -> None:
        """Starts the partitions that have room in their queues, and stops those that hold too much.

        The consumer mixes all partitions, so one that is far ahead must stop for the others to be reached.
        Stopping throws away what the consumer has fetched, so it is kept for when memory demands it.
        """
        share = max(_HELD_BYTES // max(1, len(self._partitions)), AHEAD_BYTES // 2)
        starting = []
        for partition in self._partitions.values():
            if partition.assigned and partition.size > share:
                self._unassign(partition)
            elif not (partition.assigned or partition.suspect) and partition.size < share // 2:
                partition.assigned, partition.answered, partition.heard = True, False, time.monotonic()
                partition.ended = -1
                starting.append(partition)
        if starting:
            self._consumer.incremental_assign([partition.at() for partition in starting])
        for partition in starting:
            if partition.position.epoch is not None:
                self._check_epoch(partition)

    def _check_epoch(self, partition: Partition) -> None:
        """Has the leader say if its log lost records before the offset. librdkafka asks only on a seek."""
        try:
            self._consumer.seek(partition.at())
        except KafkaException as error:
            if error.args[0].code() not in (KafkaError._STATE, KafkaError._PREV_IN_PROGRESS):
                raise
            # It waits for other partitions to stop, or its offset was already found to be out of range.
            self._doubt(partition)

    def _doubt(self, partition: Partition) -> None:
        """Stops reading it until its offset has been checked, which is at once."""
        self._unassign(partition)
        partition.suspect, self._probe_due = True, 0

    def _unassign(self, *partitions: Partition) -> None:
        if leaving := [partition.at() for partition in partitions if partition.assigned]:
            self._consumer.incremental_unassign(leaving)
        for partition in partitions:
            partition.assigned = False

    def _sort(self, messages: list[Message]) -> None:
        """Messages come in long runs of one partition. No Python runs for each of them."""
        for topic, of_topic in groupby(messages, Message.topic):
            for number, of_partition in groupby(of_topic, Message.partition):
                run, partition = list(of_partition), self._partitions.get(f"{topic}/{number}")
                if partition is None:
                    continue  # an error about a whole topic, which the next probe finds too
                start = 0
                for end in [*compress(count(), map(Message.error, run)), len(run)]:
                    if partition.assigned and start < end:
                        self._on_messages(partition, run[start:end])
                    if partition.assigned and end < len(run) and (error := run[end].error()):
                        self._on_event(partition, error, run[end])
                    start = end + 1

    def _on_messages(self, partition: Partition, messages: list[Message]) -> None:
        bodies: list[Body] = list(map(Message.value, messages))
        if self._schemas:
            bodies = self._schemas.framed(bodies, _frames(messages))
        self._advance(partition, (messages[-1].offset() or 0) + 1, messages[-1].leader_epoch())
        partition.note_answer()
        partition.more, partition.ended, partition.heard = True, -1, time.monotonic()
        self._put(partition, messages, bodies, partition.position)

    def _on_event(self, partition: Partition, error: KafkaError, event: Message) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._on_end(partition, event.offset() or 0)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._doubt(partition)
            self._check_topic_ids()  # which, if the topic is new, explains the error and forgets the epoch
            if jump := self._offsets.by_error(partition, error.str()):
                self._jump(partition, jump)
        else:
            self._fail(partition, error.str())

    def _on_end(self, partition: Partition, end: int) -> None:
        partition.note_answer()
        partition.ended = self._high(partition)
        before = partition.position
        if end > before.offset:  # it is empty, or ends in a transaction's marker, which has its own epoch
            [passed] = self._consumer.position([partition.at()])
            self._advance(partition, end, passed.leader_epoch if passed.offset == end else None)
        else:
            self._advance(partition, before.offset, before.epoch)  # it may have lacked the topic's id
        if partition.position != before:
            self._put(partition, [], [], partition.position)

    def _high(self, partition: Partition) -> int:
        """Its high watermark. A failed fetch clears the consumer's, which must not end a backlog."""
        _, high = self._consumer.get_watermark_offsets(partition.at(), cached=True)
        if high >= 0:
            partition.high = high
        return partition.high

    def _measure(self) -> None:
        """Works out each partition's lag, and whether it is behind."""
        now, assigned = time.monotonic(), [p for p in self._partitions.values() if p.assigned]
        for partition in assigned:
            high = self._high(partition)
            partition.unfetched = (
                max(0, high - partition.offset) if min(high, partition.offset) >= 0 else None
            )
            owed = not partition.answered or max(partition.offset, partition.ended) < high
            if partition.queue or not owed:
                partition.heard = now
            # One silent partition must not hold up all the others for ever.
            stalled = now - partition.heard > _STALL_SECONDS
            partition.more = owed and not stalled and not partition.problem
            if stalled and not partition.answered and not partition.problem:
                why = "its leader does not answer; is its advertised address right?"
                partition.problem = f"{partition.name}: {why}"
        self._reached = self._reached or all(p.answered or p.problem for p in assigned)

    def saved(self) -> None:
        self._on_disk = dict(self._positions)

    def _commit(self) -> None:
        """Only so that lag tools see progress."""
        self._admin.commit(
            [
                (partition.topic, partition.number, saved.offset)
                for name, partition in self._partitions.items()
                if (saved := self._on_disk.get(name))
                and self._offsets.holds_here(saved)
                and saved.offset >= 0
            ]
        )

    def _disconnect(self) -> None:
        self._admin.finish()
        with suppress(KafkaException):
            self._commit()
        self._consumer.close()
        self._admin.close()

    def _envelope(self, lane: str, message: Message) -> Envelope:
        return envelope(message.topic(), message.key(), _headers(message))

    def _times(self, messages: list[Message]) -> Ints:
        milliseconds = np.array([stamp for _, stamp in map(Message.timestamp, messages)], np.int64)
        return np.where(milliseconds > 0, np.minimum(milliseconds, FOREVER // 1000) * 1000, NO_TIME)


def _headers(message: Message) -> dict[str, Any]:
    try:
        return dict(message.headers() or ())
    except (UnicodeError, SystemError):  # a header's name is not text
        return {}


def _frames(messages: list[Message]) -> list[bytes | None]:
    """The schemas' ids that came in headers. Most topics have no headers at all, which is quick to see."""
    with suppress(UnicodeError, SystemError):
        if not any(map(Message.headers, messages)):
            return []
    return [_headers(message).get("__value_schema_id") for message in messages]
