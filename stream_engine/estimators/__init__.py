"""The models as river estimators."""

from stream_engine.estimators.neighbours import WindowMatchClassifier

__all__ = [
    "WindowMatchClassifier",
]
