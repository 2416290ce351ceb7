"""Settings of the neighbours."""

from stream_engine.config.section import Section


class NeighbourConfig(Section, frozen=True, kw_only=True):
    pass
