import pytest

from stream_connectors import read_ticks
from stream_connectors.files import reader as files


@pytest.fixture
def save(tmp_path):
    def write(content, name="ticks.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(save):
    return lambda content, name="ticks.csv", **options: read_ticks(save(content, name), **options)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few thousand lines cross many blocks."""
    monkeypatch.setattr(files, "_BLOCK_BYTES", 2**12)
    monkeypatch.setattr(files, "_LEAST_BLOCK_BYTES", 2**10)
