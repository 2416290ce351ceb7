"""Settings of the network."""

from stream_engine.config.section import Section


class NetworkConfig(Section, frozen=True, kw_only=True):
    pass
