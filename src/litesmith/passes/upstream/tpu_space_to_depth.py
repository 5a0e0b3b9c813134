"""The space-to-depth rewrite for TPU programs, where the host rearranges the image."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Module, Op, define_pass
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.optimize.layout.space_to_depth import find_stem

_LARGEST_TPU_BATCH = 8


@define_pass("tf-tpu-space-to-depth-pass")
def space_to_depth_on_host(module: Module) -> None:
    """Applies -tf-space-to-depth to each tf_device.cluster_func, and runs the SpaceToDepth on the host."""
    launches: dict[str, list[Op]] = {}
    for op in module.walk():
        if op.name == "tf_device.cluster_func":
            launches.setdefault(op.attrs["func"], []).append(op)
    for name, clusters in launches.items():
        function = module.function(name)
        stem = find_stem(function) if function else None
        if function is None or stem is None or stem.image not in function.arguments or not stem.is_self_contained:
            continue
        batch = stem.image.shape[0]
        mentions = sum(name in op.attrs.values() for op in module.walk() if op is not function)
        if isinstance(batch, int) and batch <= _LARGEST_TPU_BATCH and mentions == len(clusters):
            blocks = stem.rewrite()
            stem.image.type = blocks.type
            assert blocks.producer is not None
            replace_op(blocks.producer, [stem.image])
            for cluster in clusters:
                _shuffle_on_host(cluster, function.arguments.index(stem.image), stem.block)


def _shuffle_on_host(cluster: Op, index: int, block: int) -> None:
    """Inside tf_device.replicate, the image of each replica is shuffled where it is made."""
    image, replicate = cluster.operands[index], cluster.parent
    assert replicate is not None and cluster.block is not None
    places, is_replicated = [(cluster, index)], False
    if replicate.name == "tf_device.replicate" and image in cluster.block.arguments and image.has_one_use:
        first, count = cluster.block.arguments.index(image) * replicate.attrs["n"], replicate.attrs["n"]
        if is_replicated := first < replicate.attrs["operandSegmentSizes"][0]:
            places = [(replicate, position) for position in range(first, first + count)]
    for user, position in places:
        source = user.operands[position]
        b = TfBuilder.after(source.producer) if source.producer else TfBuilder.before(user)
        user.set_operand(position, b.op(tf.SpaceToDepth, source, block_size=block, data_format="NHWC"))
        if is_replicated:
            image.type = user.operands[position].type
