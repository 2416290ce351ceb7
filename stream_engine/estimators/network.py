"""The nearest-neighbour-clustering network as river estimators."""

import math
from collections.abc import Hashable
from typing import Any

from river import base

from stream_engine.config.network import NetworkConfig
from stream_engine.estimators.inputs import Labels
from stream_engine.models.network.standalone import StandaloneNetwork


class _ClusterNetwork(base.Estimator):
    def __init__(
        self,
        max_nodes: int = 32,
        first_width: float = 0.01,
        last_width: float | None = None,
        total: int = 100,
        deletion_share: float = 0.002,
        forgetting: float = 0.999,
        ridge: float = 0.1,
        literal: bool = False,
    ) -> None:
        self.max_nodes = max_nodes
        self.first_width = first_width
        self.last_width = last_width
        self.total = total
        self.deletion_share = deletion_share
        self.forgetting = forgetting
        self.ridge = ridge
        self.literal = literal
        config = NetworkConfig.build({name: getattr(self, name) for name in NetworkConfig.setting_names()})
        self._labels = Labels()
        self._network = StandaloneNetwork(config, logistic=isinstance(self, base.Classifier))

    @property
    def centres(self) -> list[dict[Hashable, float]]:
        """Each node's centre, in the features' own units."""
        return self._network.centres()

    @property
    def widths(self) -> list[float]:
        """Each node's width, as a share of the features' ranges."""
        return [width for width in self._network.state.widths[0].tolist() if width]

    @property
    def deletions(self) -> int:
        """How many nodes have been deleted."""
        return int(self._network.state.counts[0]["deleted"])


class ClusterNetworkRegressor(_ClusterNetwork, base.Regressor):
    """Gaussian nodes founded by nearest-neighbour clustering, and linear terms, fitted by RLS.

    Features are numbers in any units; each is scaled by its range over the first 256 samples.

    Parameters
    ----------
    max_nodes
        The most nodes held at once.
    first_width
        How far from every centre the first input must be to found a node, and that node's width.
    last_width
        The same, from sample `total` on. By default 0.13, or the published 0.19 in the literal form.
    total
        The number of samples over which the width changes.
    deletion_share
        A node whose mean share of the recent output is under this is deleted.
    forgetting
        The factor by which each new sample scales the weight of those before it.
    ridge
        The penalty on squared weights.
    literal
        Gaussians only, as published.

    Examples
    --------
    >>> import math
    >>> from stream_engine.estimators import ClusterNetworkRegressor
    >>> model = ClusterNetworkRegressor()
    >>> for i in range(2000):
    ...     model.learn_one({"angle": i * 2.4 % 6}, math.sin(i * 2.4 % 6))
    >>> round(model.predict_one({"angle": 1.2}), 1)
    0.9
    >>> len(model.centres) == len(model.widths) > 2
    True
    """

    def learn_one(self, x: dict[Any, Any], y: float) -> None:
        self._network.learn(x, y)

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self._network.predict(x)


class ClusterNetworkClassifier(_ClusterNetwork, base.Classifier):
    """The network of `ClusterNetworkRegressor` with a logistic output, for any two labels.

    It takes the same parameters. `ridge` is only where each weight's penalty starts.

    Examples
    --------
    >>> import random
    >>> from stream_engine.estimators import ClusterNetworkClassifier
    >>> model, draw = ClusterNetworkClassifier(), random.Random(0)
    >>> for _ in range(2000):
    ...     a, b = draw.uniform(-1, 1), draw.uniform(-1, 1)
    ...     model.learn_one({"a": a, "b": b}, a * b > 0)
    >>> model.predict_one({"a": -0.5, "b": -0.5}), model.predict_one({"a": -0.5, "b": 0.5})
    (True, False)
    """

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._network.learn(x, (self._labels.outcome_of(y) + 1) / 2)

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        return self._labels.chances((1 + math.tanh(self._network.predict(x) / 2)) / 2)
