"""What the service counts. Each field is also in the status, and among the metrics."""

from dataclasses import dataclass


@dataclass(slots=True)
class Counters:
    """Totals since the process started."""

    messages: int = 0
    ticks: int = 0
    signals: int = 0
    published: int = 0  # signals that the broker has confirmed
    held_back: int = 0  # signals older than max_age
    rejected: int = 0
    ignored: int = 0  # heartbeats, signals, and other topics' or symbols' ticks
    retained: int = 0
    duplicates: int = 0  # ticks that repeat an earlier one, by their id or their contents
    redelivered: int = 0
    dropped: int = 0  # QoS 0 messages that came faster than they could be taken
    broker_dropped: int = 0  # times that the broker dropped messages; it does not say how many
    feed_gaps: int = 0  # times that a feed's own ids skipped, or that the feed told of a gap
    qos_0_outages: int = 0  # times that the engine was away from a feed that the broker does not queue
    broker_overruns: int = 0
    sessions_lost: int = 0
    disconnects: int = 0
