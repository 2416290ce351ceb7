import pytest
import tenacity

from stream_connectors.exchanges import venues


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(venues, "backoff", tenacity.wait_fixed(0.02))
