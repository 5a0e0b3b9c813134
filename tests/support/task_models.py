"""Models that tell red, green and blue apart, so that each answer follows from arithmetic."""

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.tf.boxes import CombinedNonMaxSuppression
from litesmith.samples.scalings import IMAGENET

COLOURS = ["red", "green", "blue"]
HEIGHT, WIDTH = 16, 32
IMAGENET_FLAGS = {"image_mean": IMAGENET.mean, "image_scale": IMAGENET.scale}
HALVES = np.float32([[0, 0, 1, 0.5], [0, 0.5, 1, 1]])


def labels_file(folder, names=COLOURS):
    (path := folder / "labels.txt").write_text("\n".join(names))
    return path


def channels(g, channels_first):
    """The input, through a convolution that changes nothing."""
    x = g.input(None, 3, HEIGHT, WIDTH) if channels_first else g.input(None, HEIGHT, WIDTH, 3)
    attrs = {"strides": (1, 1, 1, 1), "padding": "VALID", "data_format": "NCHW" if channels_first else "NHWC"}
    return g.op(tf.Conv2D, x, g.constant(np.eye(3, dtype=np.float32)[None, None]), **attrs)


def classifier(g, channels_first=False):
    return g.mean(channels(g, channels_first), (2, 3) if channels_first else (1, 2))


def segmenter(g, channels_first=False):
    return g.mul(channels(g, channels_first), 3.0)


def detector(g, in_pixels=False):
    """Each half of the image is a box, of the colours whose mean there is above 0."""
    x = g.reshape(channels(g, False), (-1, HEIGHT, 2, WIDTH // 2, 3))
    scores = g.sigmoid(g.mean(x, (1, 3)))
    boxes = HALVES * np.float32((HEIGHT, WIDTH) * 2 if in_pixels else 1)
    limits = map(g.constant, (np.int32(2), np.int32(4), np.float32(0.5), np.float32(0.5)))
    operands = [g.constant(boxes[None, :, None]), scores, *limits]
    return g.create(CombinedNonMaxSuppression, operands, {"clip_boxes": not in_pixels}).results


def loudness(g):
    """The means of the parts of a waveform that are above and below 0."""
    x = g.input(None, 800, 1)
    return g.mean(g.relu(g.concat([x, g.neg(x)], 2)), 1)


def halves(left, right):
    return np.uint8([left, right]).repeat(WIDTH // 2, 0)[None].repeat(HEIGHT, 0)


def photos(count):
    """Two colours each, none of which is quite black or white."""
    return [halves(*pair) for pair in np.random.default_rng(0).integers(10, 246, (count, 2, 3))]
