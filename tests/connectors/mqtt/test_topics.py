import pytest

from stream_connectors.mqtt.topics import filter_pattern


@pytest.mark.parametrize(
    ("topic_filter", "matching", "others"),
    [
        ("a/#", ["a", "a/", "a/b/c"], ["ab", "b/a"]),
        ("a/+/c", ["a/b/c", "a//c"], ["a/c", "a/b/b/c"]),
        ("a.b/(c)", ["a.b/(c)"], ["axb/c"]),
        ("#", ["a", "a/b"], []),
    ],
)
def test_filters_match_as_the_standard_says(topic_filter, matching, others):
    assert list(filter(filter_pattern(topic_filter).fullmatch, matching + others)) == matching
