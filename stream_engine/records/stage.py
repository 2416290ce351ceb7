"""The protocol that every stage of the engine follows."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from stream_engine.compiled.kernel import Array, bind
from stream_engine.compiled.pinning import pin
from stream_engine.records.steps import Steps, blank_steps

State = TypeVar("State", bound=tuple[Array, ...])


class Slots(Generic[State]):
    """A NamedTuple of plain arrays whose first axis is the symbol's slot."""

    def __init__(self, blank: State) -> None:
        """`blank` is the state of one new symbol, without the slot axis."""
        self._blank = blank
        self.pinned_state = pin(blank)
        self.state = type(blank)(*(np.zeros((0, *part.shape), part.dtype) for part in blank))

    @property
    def state(self) -> State:
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state, self.pinned_state[:] = state, pin(state)  # in place, for the lanes that hold it

    def reserve(self, count: int) -> None:
        """Makes room for at least `count` symbols."""
        held = len(self.state[0])
        if count <= held:
            return
        parts = []
        for old, blank in zip(self.state, self._blank, strict=True):
            part = _aligned((count, *blank.shape), blank.dtype)
            part[:held], part[held:] = old, blank
            parts.append(part)
        self.state = type(self._blank)(*parts)

    def arrays(self) -> dict[str, Array]:
        """The whole state by name, not copied."""
        state: Any = self.state
        return dict(state._asdict())


class Stage(Slots[State]):
    """State, and one kernel `advance(steps, state, settings)` that takes it through a batch of steps.

    `settings` is a NamedTuple of numbers and of arrays that hold nothing from step to step: tables
    and scratch space.
    """

    def __init__(self, advance: Callable[[Steps, State, Any], None], blank: State, settings: Any) -> None:
        super().__init__(blank)
        self.settings = settings
        self._advance = bind(advance, pin(blank_steps(1)), self.pinned_state, pin(settings))

    def advance(self, steps: Steps) -> None:
        self._advance(pin(steps), self.pinned_state, pin(self.settings))

    def worker(self) -> tuple[Callable[..., None], Any, Any]:
        """The kernel, its state, and a copy of its settings: each thread needs its own scratch space."""
        return self._advance, self.pinned_state, pin(_private(self.settings))


def _private(settings: Any) -> Any:
    if isinstance(settings, np.ndarray):
        copy = _aligned(settings.shape, settings.dtype)
        copy[...] = settings
        return copy
    if isinstance(settings, tuple):
        return getattr(type(settings), "_make", tuple)(map(_private, settings))
    return settings


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
