"""Settings of the nearest-neighbour-clustering network."""

from typing import Annotated

from msgspec import Meta

from stream_engine.config.section import Section

Width = Annotated[float, Meta(ge=1e-4, le=10)]


class NetworkConfig(Section, frozen=True, kw_only=True):
    max_nodes: Annotated[int, Meta(ge=1, le=512)] = 24
    first_width: Width = 0.01
    last_width: Width | None = None  # 0.13, or the published 0.19 in the literal form
    total: Annotated[int, Meta(ge=1, le=10**12)] = 100  # samples from the first width to the last
    deletion_share: Annotated[float, Meta(ge=0, lt=1)] = 0.002
    forgetting: Annotated[float, Meta(ge=0.99, le=1)] = 0.99995
    ridge: Annotated[float, Meta(ge=1e-6, le=1e9)] = 70.0
    literal: bool = False  # Gaussians only, as published
