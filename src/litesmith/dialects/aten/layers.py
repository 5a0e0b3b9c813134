"""The aten ops of convolutional networks and transformers. They are ONNX's, which also puts the channels first."""

from __future__ import annotations

from litesmith.dialects.aten.base import shared
from litesmith.dialects.onnx import attention, convolution, normalization, pooling, resize

Convolution = shared("convolution", convolution.Conv)
ConvTranspose = shared("conv_transpose", convolution.ConvTranspose)
MaxPool = shared("max_pool", pooling.MaxPool)
AvgPool = shared("avg_pool", pooling.AveragePool)
Upsample = shared("upsample", resize.Resize)

BatchNorm = shared("batch_norm", normalization.BatchNormalization)
InstanceNorm = shared("instance_norm", normalization.InstanceNormalization)
GroupNorm = shared("group_norm", normalization.GroupNormalization)
LayerNorm = shared("layer_norm", normalization.LayerNormalization)
RmsNorm = shared("rms_norm", normalization.RMSNormalization)
Attention = shared("scaled_dot_product_attention", attention.Attention)
