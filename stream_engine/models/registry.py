"""The engine's models. To add one, write its file and name it here."""

from typing import Any

from stream_engine.models.neighbours.model import Neighbours
from stream_engine.models.network.model import Network
from stream_engine.models.receptors.model import Receptors

MODELS: dict[str, Any] = {
    "receptors": Receptors,
    "network": Network,
    "neighbours": Neighbours,
}
