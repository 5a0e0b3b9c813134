"""The op that old `.tflite` files hold for quantization-aware training."""

from litesmith.dialects.tf import fake_quant
from litesmith.ir import Attr


class FakeQuant(fake_quant.FakeQuantWithMinMaxArgs, name="tfl.fake_quant"):
    """Simulated quantization. `convert` replaces it with a quantize and a dequantize op."""

    num_bits = Attr(8, spelling="i32")
