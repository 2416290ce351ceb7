"""MQTT topic names and filters."""

import functools
import re
from urllib.parse import quote

from stream_connectors.errors import InputError

# Brokers hang up on a topic that holds a control character or one of Unicode's non-characters.
_FORBIDDEN = "\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef" + "".join(
    chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF)
)
_UNSAFE_IN_LEVEL = re.compile(f"[/+#%{_FORBIDDEN}]")
_LONGEST = 4096


@functools.lru_cache(maxsize=8192)
def topic_level(text: str) -> str:
    """Any text as one level of a topic, percent-encoded where it must be."""
    return _UNSAFE_IN_LEVEL.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), text)


def spellings(topic: str) -> tuple[str, ...]:
    """The ways in which a topic may be delivered. RabbitMQ turns each dot into a slash."""
    return tuple(dict.fromkeys([topic, topic.replace(".", "/")]))


def check_topic(topic: str, what: str) -> None:
    _check_text(topic, what)
    if "+" in topic or "#" in topic or topic.startswith("$"):
        raise InputError(f"{what} {topic!r} is published to, so it cannot hold + or # or start with $")


def check_filter(topic_filter: str, what: str) -> None:
    _check_text(topic_filter, what)
    if not re.fullmatch(r"(([^/+#]*|\+)/)*([^/+#]*|\+|#)", topic_filter):
        raise InputError(f"{what} {topic_filter!r}: + and # must each fill a level, and # must come last")


def filter_pattern(*topic_filters: str) -> re.Pattern[str]:
    """A pattern whose `fullmatch` accepts the topics that any of the filters does."""
    choices = []
    for topic_filter in topic_filters:
        levels = ["[^/]*" if level == "+" else re.escape(level) for level in topic_filter.split("/")]
        choices.append("/".join(levels).replace(r"/\#", "(?:/.*)?").replace(r"\#", ".*"))
    return re.compile("|".join(choices), re.DOTALL)


def _check_text(topic: str, what: str) -> None:
    if not 0 < len(topic) <= _LONGEST or re.search(f"[{_FORBIDDEN}]", topic):
        raise InputError(f"{what} must be 1 to {_LONGEST} printable characters")
