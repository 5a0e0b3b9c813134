"""Resizing, cropping, colours and the choice of boxes."""

import numpy as np

from support.op_samples.sample import Fixed, call, f32, floats, i32, ints

IMAGE = floats(2, 6, 7, 2)
COLOURS = np.concatenate([floats(2, 3, 4, 3, low=0, high=1), ints(2, 3, 4, 3, low=0, high=3).astype("f4") / 2])
CONVENTIONS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
KERNELS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]
CROPS = f32([[0.1, 0.2, 0.8, 0.9], [0.9, 0.7, 0.15, 0.1], [-0.3, 0.4, 0.6, 1.3], [0, 0, 1, 1]]), i32([0, 1, 1, 0])
WARPS = f32([[0.9, -0.3, 1.23, 0.4, 1.1, -2.37, 0.01, -0.02], [2.1, 0.2, -6.43, -0.1, 2.7, -4.27, 0, 0]])


def boxes(*shape):
    corners = floats(*shape, 2, low=0, high=0.7)
    return np.concatenate([corners, corners + floats(*shape, 2, low=0.2, high=0.5)], -1)


BOXES, SCORES = boxes(20), floats(20, low=-0.5, high=1)
TIED_SCORES = ints(20, low=1, high=4).astype("f4")
APART = f32([[0, 0, 1, 1], [0, 0, 1, 0.5], [2, 2, 3, 3]]), f32([0.9, 0.8, 0.7])

SAMPLES = [
    *(
        call(op, IMAGE, size, **convention, tolerance=1e-5)
        for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic")
        for convention in CONVENTIONS
        for size in ([9, 4], [1, 14])
    ),
    *(call(op, ints(1, 4, 5, 2, low=0, dtype="u1"), [7, 3]) for op in ("ResizeBilinear", "ResizeBicubic")),
    *(call(op, IMAGE, i32([9, 4]), dynamic="none", tolerance=1e-5) for op in ("ResizeBicubic", "ResizeArea")),
    *(call("ResizeArea", IMAGE, [4, 9], align_corners=align, tolerance=1e-5) for align in (False, True)),
    *(
        call("ScaleAndTranslate", IMAGE, [4, 9], [0.6, 1.3], [0.25, -1.0], kernel_type=kernel, tolerance=1e-5)
        for kernel in KERNELS
    ),
    call("ScaleAndTranslate", IMAGE, [3, 3], f32([0.5, 0.4]), [0.0, 2.0], antialias=False, tolerance=1e-5),
    *(
        call("CropAndResize", IMAGE, *CROPS, size, method=method, extrapolation_value=3, tolerance=1e-5)
        for method in ("bilinear", "nearest")
        for size in ([4, 5], [1, 2])
    ),
    call("CropAndResize", ints(2, 5, 5, 1, low=0, dtype="u1"), *CROPS, [3, 3], tolerance=1e-5),
    *(
        call("ImageProjectiveTransformV3", IMAGE, WARPS, [5, 8], 3.0, interpolation=how, fill_mode=fill, tolerance=1e-5)
        for how in ("NEAREST", "BILINEAR")
        for fill in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    ),
    call("ImageProjectiveTransformV2", IMAGE, WARPS[:1], [5, 8], interpolation="BILINEAR", tolerance=1e-5),
    *(call(op, COLOURS) for op in ("RGBToHSV", "HSVToRGB")),
    *(
        call(op, COLOURS, f32(by), tolerance=1e-5)
        for op in ("AdjustContrastv2", "AdjustSaturation")
        for by in (0.4, 1.7)
    ),
    *(call("AdjustHue", COLOURS, f32(by), tolerance=1e-5) for by in (0.3, -0.8)),
    call("NonMaxSuppression", BOXES, SCORES, 30, iou_threshold=0.3),
    call("NonMaxSuppressionV2", BOXES, SCORES, i32(5), f32(0.3)),
    call("NonMaxSuppressionV3", BOXES, SCORES, 15, 0.3, 0.2),
    call("NonMaxSuppressionV3", BOXES, TIED_SCORES, 15, 0.3, 0.0),
    call("NonMaxSuppressionV3", BOXES, SCORES, 15, 0.3, 2.0),
    call("NonMaxSuppressionV3", BOXES[:0], SCORES[:0], 15, 0.3, 0.0),
    call("NonMaxSuppressionV3", BOXES.clip(0, 0.5), SCORES, 15, 0.3, 0.0),
    call("NonMaxSuppressionV3", BOXES[[0, 0, 1]], SCORES[:3], 15, 1.0, -1.0),
    call("NonMaxSuppressionV5", BOXES.clip(0, 0.5), SCORES, 9, 0.3, 0.0, f32(0), pad_to_max_output_size=True),
    *(call("NonMaxSuppressionV3", *APART, 3, overlap, 0.0) for overlap in (0.0, 0.5, f32(0.5))),
    *(call("NonMaxSuppressionV4", BOXES, SCORES, 15, 0.3, 0.2, pad_to_max_output_size=pad) for pad in (False, True)),
    call("NonMaxSuppressionV5", BOXES, SCORES, 15, 0.3, 0.2, 0.0, pad_to_max_output_size=True),
    call("NonMaxSuppressionV5", BOXES, SCORES, 15, 0.3, 0.2, 0.5),
    *(
        call("CombinedNonMaxSuppression", boxes(2, 12, q), floats(2, 12, 3), 3, most, 0.3, 0.5, dynamic="none", **attrs)
        for q, most, attrs in ((1, 5, {}), (3, 12, {"clip_boxes": False}), (1, 12, {"pad_per_class": True}))
    ),
    call("CombinedNonMaxSuppression", boxes(2, 12, 1), floats(2, 12, 3), 3, 5, 0.3, 0.5, dynamic="batch"),
    call("ResizeNearestNeighbor", ints(1, 3, 3, 2), Fixed(i32([5, 4]))),
    call("ScaleAndTranslate", IMAGE, [6, 7], [1.0, 1.0], [1.0, 0.5], tolerance=1e-5),
    call("ScaleAndTranslate", IMAGE, [6, 7], [1.0, 1.0], [0.0, 0.0], kernel_type="gaussian", tolerance=1e-5),
    *(
        call(
            f"ExtractGlimpse{version}",
            *(floats(6, 5, 7, 2), [3, 8], floats(6, 2) * (0.6 if normalized else 3)),
            centered=centered,
            normalized=normalized,
            uniform_noise=False,
            noise="zero",
        )
        for version in ("", "V2")
        for centered in (False, True)
        for normalized in (False, True)
    ),
]
