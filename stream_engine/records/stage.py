"""The protocol that every stage of the engine follows."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from stream_engine.compiled.kernel import Array, bind
from stream_engine.compiled.lines import aligned
from stream_engine.compiled.pinning import Pinned, address_of, pin
from stream_engine.records.steps import Piece, Sizes, blank_piece

State = TypeVar("State", bound=tuple[Array, ...])
Limits = Mapping[str, tuple[Any, Any]]

# A state's annotations say what becomes of each array when the settings change. These three have that
# axis after the slot, and keep the part that belongs to the horizons that stay.
ByLane: TypeAlias = Annotated[Array, "lane"]
ByPlace: TypeAlias = Annotated[Array, "place"]
ByStudy: TypeAlias = Annotated[Array, "study"]
# This one has an axis of the user's columns there, and keeps those that stay.
ByColumn: TypeAlias = Annotated[Array, "column"]
# This one starts afresh when the symbol's basket changes.
OfBasket: TypeAlias = Annotated[Array, "basket"]

ANY_NUMBER = (-(2**63), 2**63 - 1)
SIGN = (-1, 1)
COUNT = (0, 2**62)


class Slots(Generic[State]):
    """A NamedTuple of plain arrays whose first axis is the symbol's slot."""

    def __init__(self, blank: State) -> None:
        """`blank` is the state of one new symbol, without the slot axis."""
        self.blank = blank
        self.state = _no_slots(blank)

    @property
    def state(self) -> State:
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = state
        self._moved()

    def _moved(self) -> None:
        """Called when the state is in new arrays."""

    def reserve(self, count: int) -> None:
        """Makes room for at least `count` symbols."""
        held = len(self.state[0])
        if count <= held:
            return
        parts = []
        for old, blank in zip(self.state, self.blank, strict=True):
            part = aligned((count, *blank.shape), blank.dtype)
            part[:held], part[held:] = old, blank
            parts.append(part)
        self.state = type(self.blank)(*parts)

    def arrays(self) -> dict[str, Array]:
        """The whole state by name, not copied."""
        state: Any = self.state
        return dict(state._asdict())


class Job(NamedTuple):
    """A stage's kernel, ready for `call_each` but for the piece."""

    code: int
    state: int
    settings: int
    held: Any  # what the addresses point into


class Stage(Slots[State]):
    """State, and one kernel `advance(piece, state, settings)` that takes it through a piece of the stream.

    `settings` is None, a whole number, or a NamedTuple of numbers and of arrays that hold nothing from step
    to step: tables and scratch space.
    """

    of_basket: ClassVar[bool] = False  # whether all its state starts afresh when a symbol's basket changes

    def __init__(self, advance: Callable[[Piece, State, Any], None], blank: State, settings: Any) -> None:
        if not (isinstance(settings, int | None) or hasattr(settings, "_fields")):
            raise TypeError("a stage's settings must be a NamedTuple, a whole number or None")
        self.settings, self._pinned_settings = settings, pin(settings)
        examples = _EXAMPLE, pin(_no_slots(blank)), self._pinned_settings
        self._advance, self._code = bind(advance, *examples), address_of(advance, *examples)
        self._native_state: Array | None = None
        super().__init__(blank)

    def advance(self, piece: Piece) -> None:
        self._advance(pin(piece), pin(self.state), self._pinned_settings)

    def job(self) -> Job:
        """It has a copy of the settings, since each thread needs its own scratch space."""
        settings = pin(_private(self.settings))
        self._advance(_EXAMPLE, self._pinned_state, settings)  # which has no ticks
        assert self._native_state is not None
        word = settings.native.ctypes.data if isinstance(settings, Pinned) else settings or 0
        return Job(self._code, self._native_state.ctypes.data, word, (self, settings))

    def _moved(self) -> None:
        """The native form stays where it is, for the jobs that point to it."""
        self._pinned_state = pin(self.state)
        self._advance(_EXAMPLE, self._pinned_state, self._pinned_settings)
        if self._native_state is None:
            self._native_state = np.empty_like(self._pinned_state.native)
        self._native_state[:] = self._pinned_state.native

    def limits(self) -> Limits:
        """The least and greatest sound value of stored numbers, by `array` or `array.field`.

        Kernels do not check their indexes, so state is checked as it is loaded. A whole number that is not
        listed here must be a COUNT.
        """
        return {}

    def carry_from(self, old: Any, slots: range, shared: dict[str, Array], rebasketed: list[bool]) -> None:
        """After a change of settings, mends what the state's annotations could not carry over from `old`."""

    def is_sound(self, state: State) -> bool:
        """Whether stored numbers that are within their limits also agree with each other."""
        return True


_EXAMPLE = pin(blank_piece(2, Sizes()))


def _no_slots(blank: State) -> State:
    return type(blank)(*(np.zeros((0, *part.shape), part.dtype) for part in blank))


def _private(settings: Any) -> Any:
    if isinstance(settings, np.ndarray):
        copy = aligned(settings.shape, settings.dtype)
        copy[...] = settings
        return copy
    if isinstance(settings, tuple):
        return getattr(type(settings), "_make", tuple)(map(_private, settings))
    return settings
