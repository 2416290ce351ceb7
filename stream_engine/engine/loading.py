"""Puts a snapshot's symbols into stages, once it is known that the kernels can safely run on them."""

from typing import Any, cast

from stream_engine.compiled.kernel import Array
from stream_engine.engine.migrations import migrate
from stream_engine.engine.snapshot import FORMAT, Snapshot, by_field, unsound
from stream_engine.engine.stages import Stages
from stream_engine.models.network.model import Network
from stream_engine.records.stage import COUNT, Stage


def load(snapshot: Snapshot, stages: Stages, slots: range) -> None:
    """`stages` have the snapshot's settings, and the slots are blank."""
    rows = slice(slots.start, slots.stop)
    targets = by_field({name: array[rows] for name, array in stages.arrays().items()})
    if snapshot.format == FORMAT:
        _fill(targets, by_field(snapshot.arrays))
    else:
        migrate(snapshot, targets, cast(Network, stages.by_name["network"]), slots)
    for name, stage in stages.by_name.items():
        _check(name, stage, type(stage.state)(*(array[rows] for array in stage.state)))


def _fill(targets: dict[str, Array], stored: dict[str, Array]) -> None:
    if strange := sorted(targets.keys() ^ stored.keys()):
        raise unsound(f"{strange[0]!r} is {'missing' if strange[0] in targets else 'unknown'}")
    for name, target in targets.items():
        if (stored[name].shape, stored[name].dtype) != (target.shape, target.dtype):
            raise unsound(f"{name} has the wrong shape or type")
        target[...] = stored[name]


def _check(name: str, stage: Stage[Any], state: Any) -> None:
    limits = stage.limits()
    for part, array in by_field(state._asdict()).items():
        if array.size and (part in limits or array.dtype.kind == "i"):
            least, greatest = limits.get(part, COUNT)
            if not least <= array.min().item() <= array.max().item() <= greatest:
                raise unsound(f"{name}.{part} is out of range")
    if not stage.is_sound(state):
        raise unsound(f"the counts of {name} do not agree")
