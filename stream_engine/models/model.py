"""What the engine asks of a model."""

from typing import Any, ClassVar

from stream_engine.records.stage import Stage, State


class Model(Stage[State]):
    """A stage that only learns and forecasts. It is made as `Model(config, column)`.

    For each step its kernel learns from `lessons_of(piece, step)`, and then writes its chance of up for each
    horizon to `piece.opinions[step, horizon, column]`. What it must recall when a lesson comes, it keeps at
    the place that the step's ticket gives.
    """

    # The mixer's prior on the weight of this model's log odds.
    first_weight: ClassVar[float] = 0.0
    weight_variance: ClassVar[float] = 0.04

    def explain(self, slot: int, horizon: int) -> dict[str, Any]:
        """What lay behind the symbol's latest opinion, as plain values. `horizon` is an index."""
        return {}
