"""Settings of the neighbours."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_connectors.errors import InputError
from stream_engine.config.section import Section

MAX_WINDOW = 64

Selector = Literal["histogram", "kernel", "nearest", "correlation"]
_Several = Meta(min_length=1, max_length=10)


class NeighbourConfig(Section, frozen=True, kw_only=True):
    """There is one expert for each window length and each of the selector's neighbourhood sizes."""

    selector: Selector = "nearest"
    capacity: Annotated[int, Meta(ge=16, le=16_384)] = 1024  # stored windows
    windows: Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_WINDOW)], ...], _Several] = (1, 3)
    shrinkage: Annotated[float, Meta(gt=0, le=10_000)] = 8.0  # coin tosses added to each selection

    # The neighbourhood sizes of nearest, kernel, correlation and histogram.
    k: Annotated[tuple[Annotated[int, Meta(ge=1)], ...], _Several] = (48,)
    radius: Annotated[tuple[Annotated[float, Meta(ge=0, le=2)], ...], _Several] = (0.1, 0.3)
    rho: Annotated[tuple[Annotated[float, Meta(ge=-1, le=1)], ...], _Several] = (0.5, 0.9)
    cells: Annotated[tuple[Literal[2, 4, 8, 16, 32], ...], _Several] = (2, 8)

    def __post_init__(self) -> None:
        if self.selector == "nearest" and max(self.k) > self.capacity:
            raise InputError(
                f"neighbours.k asks for {max(self.k)} of {self.capacity} stored windows;"
                " lower it or raise neighbours.capacity"
            )
        if self.selector == "correlation" and max(self.windows) < 2:
            raise InputError("one return has no correlation; give neighbours.windows a length of 2 or more")
