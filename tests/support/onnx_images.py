"""Holds an ONNX op on an image against ONNX Runtime, with fixed sizes and with dynamic ones."""

from support.onnx_models import assert_model, floats, node_model, run_in_onnx_runtime


def assert_on_images(op_type, shape, *others, tolerance=1e-5, oracle=run_in_onnx_runtime, **settings):
    """Converts the node twice. The second time its batch and spatial sizes are dynamic, and it runs at three sizes.

    Returns both converted modules.
    """
    batch, channels, *spatial = shape
    static, inputs = node_model(op_type, [floats(*shape), *others], **settings)
    dynamic, _ = node_model(op_type, [floats(*shape), *others], dynamic=[0, *range(2, len(shape))], **settings)
    calls = [inputs | {"x0": floats(batch + more % 2, channels, *(n + more for n in spatial))} for more in (0, 1, 2)]
    checks = {"tolerance": tolerance, "oracle": oracle}
    return assert_model(static, inputs, **checks), assert_model(dynamic, *calls, **checks)
