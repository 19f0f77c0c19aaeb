"""Judges whether a Kafka partition's saved offset still means the same place, and where to go on if not."""

import re
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING

from r2monitor.sources.kafka_partition import Partition, Position
from r2monitor.sources.kafka_topic_ids import TopicIds

_CUT_SHORT = "its log has lost its end"


class Jump(NamedTuple):
    offset: int  # to go on from
    why: str
    epoch: int | None = None
    new_topic: bool = False


class Offsets:
    """An offset holds within one cluster, one topic of that name, and the part of its log that remains."""

    def __init__(self, ids: TopicIds) -> None:
        self._ids = ids
        self._cluster: str | None = None

    def enter(self, cluster: str | None) -> bool:
        """Returns whether it is another cluster than before, whose offsets then mean nothing."""
        changed, self._cluster = cluster != self._cluster, cluster
        if changed:
            self._ids.current.clear()
        return changed

    def holds_here(self, position: Position) -> bool:
        return position.cluster == self._cluster

    def position(self, topic: str, offset: int, epoch: int | None) -> Position:
        return Position(self._cluster, self._ids.current.get(topic), offset, epoch)

    def by_topic_id(self, partition: Partition) -> Jump | None:
        if self._ids.replaced(partition.topic, partition.position.topic_id):
            return Jump(OFFSET_BEGINNING, "its topic was made anew", new_topic=True)
        return None

    def by_range(self, partition: Partition, low: int, high: int) -> Jump | None:
        """`low` and `high` are the two ends of its log."""
        if 0 <= partition.offset < low:
            return Jump(low, "unread records have expired")
        if partition.offset <= high:
            return None
        if partition.position.topic_id and partition.topic in self._ids.current:
            # The epoch is kept, so that the leader can say if the cut was earlier still.
            return Jump(high, _CUT_SHORT, partition.position.epoch)
        # Without an id, this is the only sign of a new topic.
        return Jump(low, "its topic seems to have been made anew", new_topic=True)

    def by_error(self, partition: Partition, error: str) -> Jump | None:
        """For an offset that its leader has refused. Where the leader's log ends is only in the text."""
        cut = re.search(r"(?:truncation detected|No epoch found) .* end offset is (-?\d+)", error)
        if not cut or partition.position.epoch is None:
            return None
        end = int(cut[1])
        return Jump(end if end >= 0 else partition.offset, _CUT_SHORT)
