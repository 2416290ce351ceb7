import pytest

from stream_connectors.errors import InputError
from stream_engine.service.settings import ServiceConfig


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ticks_topic": "ticks/#/x"}, "must come last"),
        ({"ticks_topic": "$share/g/ticks/#"}, "shared subscription"),
        ({"signals_topic": "signals/#"}, r"cannot hold \+ or #"),
        ({"signals_topic": "{symbol}/out"}, "cannot start with"),
        ({"signals_topic": "out/{sym}"}, "only {symbol}"),
        ({"max_age": "5"}, "max_age.*like 250ms"),
        ({"publish": "all"}, "publish.*each"),
        ({"brokr": "x"}, "did you mean 'broker'"),
        ({"broker": "localhost:1883"}, "write it like"),
        ({"broker": "mqtt://host:port"}, "write it like"),
        (
            {"broker": "mqtt://me:sec/ret@host"},
            "^keep the password out of the broker's URL; put it in [A-Z_]+$",
        ),
        ({"ca_file": "ca.pem"}, "not encrypted"),
        ({"broker": "mqtts://localhost", "ca_file": "missing.pem"}, "missing.pem: No such file"),
    ],
)
def test_bad_settings_name_their_cause(settings, words):
    with pytest.raises(InputError, match=words):
        ServiceConfig.build(settings).endpoint()
