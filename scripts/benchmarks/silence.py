"""A model with no opinion, to stand in for one that an ablation leaves out."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, kernel
from stream_engine.config.engine import Config
from stream_engine.models.model import Model
from stream_engine.records.steps import Piece, step_count


class Nothing(NamedTuple):
    unused: Array


class Silence(Model[Nothing]):
    def __init__(self, config: Config, column: int) -> None:
        super().__init__(_advance, Nothing(np.zeros(())), column)


@kernel
def _advance(piece: Piece, state: Nothing, column: int) -> None:
    for i in range(step_count(piece)):
        for horizon in range(piece.opinions.shape[1]):
            piece.opinions[i, horizon, column] = 0.5
