"""Settings of the receptors."""

from typing import Annotated

from msgspec import Meta

from stream_connectors.errors import InputError
from stream_engine.config.section import Section

MAX_LENGTH = 16

Share = Annotated[float, Meta(ge=0, le=1)]
Length = Annotated[int, Meta(ge=1, le=MAX_LENGTH)]


class AlphabetConfig(Section, frozen=True, kw_only=True):
    """RL-GRADIS. The comments give the paper's letters."""

    capacity: Annotated[int, Meta(ge=1, le=4096)] = 128  # Q
    reinforcement: Share = 0.1  # α
    forgetting: Share = 0.0005  # β, for each subsequence
    min_strength: Share = 0.01  # ε
    radius: Share = 0.075  # θ
    initial_strength: Share = 0.02  # σ
    shortest: Length = 4  # l, in segments
    longest: Length = 6  # L
    members: Annotated[int, Meta(ge=2, le=32)] = 6  # in each receptor's MinSOD cache

    def __post_init__(self) -> None:
        if self.shortest > self.longest:
            raise InputError(f"shortest ({self.shortest}) must be at most longest ({self.longest})")
        if self.initial_strength <= self.min_strength:
            raise InputError(
                f"initial_strength ({self.initial_strength}) must be above min_strength "
                f"({self.min_strength}), or every receptor dies at birth"
            )


class ReceptorConfig(AlphabetConfig, frozen=True, kw_only=True):
    tolerance: Annotated[float, Meta(gt=0, le=100)] = 1.0  # more makes longer segments
    window: Annotated[int, Meta(ge=1, le=100_000)] = 32  # steps in a histogram; the horizon if that is more
    histograms: Annotated[int, Meta(ge=16, le=16_384)] = 512
    k: Annotated[int, Meta(ge=1, le=16_384)] = 48
