"""TAC's runtime metadata: which device runs each operator, and what it would cost on each. Upstream's `.rtmeta`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flatbuffers

METADATA_NAME = "rtmeta"
UNSUPPORTED = -1.0


class PlacedOperator(NamedTuple):
    number: int  # Its index in its subgraph.
    device: int
    costs: Sequence[float]  # On each device.


def encode_runtime_metadata(devices: Sequence[str], subgraphs: Sequence[Sequence[PlacedOperator]]) -> bytes:
    """RuntimeMetadata {HardwareMetadata {[string]}, [SubgraphMetadata {[OpMetadata {int, uint8, [float]}]}]}"""
    builder = flatbuffers.Builder()

    def vector(items: Sequence[Any], prepend: Callable[[Any], None] = builder.PrependUOffsetTRelative) -> int:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            prepend(item)
        return int(builder.EndVector())

    def table(*offsets: int) -> int:
        builder.StartObject(len(offsets))
        for slot, offset in enumerate(offsets):
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return int(builder.EndObject())

    def operator(placed: PlacedOperator) -> int:
        costs = vector(placed.costs, builder.PrependFloat32)
        builder.StartObject(3)
        builder.PrependInt32Slot(0, placed.number, 0)
        builder.PrependUint8Slot(1, placed.device, 0)
        builder.PrependUOffsetTRelativeSlot(2, costs, 0)
        return int(builder.EndObject())

    hardware = table(vector([builder.CreateString(device) for device in devices]))
    graphs = vector([table(vector(list(map(operator, operators)))) for operators in subgraphs])
    builder.Finish(table(hardware, graphs))
    return bytes(builder.Output())
