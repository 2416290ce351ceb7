"""Settings of the receptors."""

from stream_engine.config.section import Section


class ReceptorConfig(Section, frozen=True, kw_only=True):
    pass
