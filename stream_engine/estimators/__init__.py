"""The models as river estimators."""

from stream_engine.estimators.neighbours import WindowMatchClassifier
from stream_engine.estimators.network import ClusterNetworkClassifier, ClusterNetworkRegressor
from stream_engine.estimators.receptors import ReceptorClassifier

__all__ = [
    "ClusterNetworkClassifier",
    "ClusterNetworkRegressor",
    "ReceptorClassifier",
    "WindowMatchClassifier",
]
