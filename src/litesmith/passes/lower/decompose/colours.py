"""Colour spaces and adjustments."""

from __future__ import annotations

from litesmith.dialects.tf import images as tf
from litesmith.passes.expression import Expr, concat
from litesmith.passes.lower.decompose import RULES


def _channels(x: Expr) -> list[Expr]:
    return list(map(x.wrap, x.builder.split(x.value, 3, x.rank - 1)))


def _hue_and_range(rgb: Expr) -> tuple[Expr, Expr, Expr]:
    """The hue in turns, the greatest component, and how far the least lies below it."""
    red, green, blue = _channels(rgb)
    value = rgb.max(-1, keep_dims=True)
    spread = value - rgb.min(-1, keep_dims=True)
    not_red = green.equals(value).choose(blue - red + spread * 2, red - green + spread * 4)
    hue = (spread > 0).choose(red.equals(value).choose(green - blue, not_red) / (spread * 6), 0)
    return (hue < 0).choose(hue + 1, hue), value, spread


def _rgb(hue: Expr, value: Expr, spread: Expr) -> Expr:
    ramps = (abs(hue * 6 - (3, 2, 4)) * (1, -1, -1) + (-1, 2, 2)).clip(0, 1)
    return value - spread * (1 - ramps)


def _saturation(value: Expr, spread: Expr) -> Expr:
    return (value > 0).choose(spread / value, 0)


@RULES.formula(tf.RGBToHSV)
def to_hsv(rgb: Expr) -> Expr:
    hue, value, spread = _hue_and_range(rgb)
    return concat([hue, _saturation(value, spread), value], -1)


@RULES.formula(tf.HSVToRGB)
def from_hsv(hsv: Expr) -> Expr:
    hue, saturation, value = _channels(hsv)
    return _rgb(hue, value, saturation * value)


@RULES.formula(tf.AdjustHue)
def adjust_hue(rgb: Expr, delta: Expr) -> Expr:
    hue, value, spread = _hue_and_range(rgb)
    turned = hue + delta
    return _rgb(turned - turned.floor(), value, spread)


@RULES.formula(tf.AdjustSaturation)
def adjust_saturation(rgb: Expr, factor: Expr) -> Expr:
    hue, value, spread = _hue_and_range(rgb)
    return _rgb(hue, value, (_saturation(value, spread) * factor).clip(0, 1) * value)


@RULES.formula(tf.AdjustContrast)
def adjust_contrast(x: Expr, factor: Expr) -> Expr:
    mean = x.mean((x.rank - 3, x.rank - 2), keep_dims=True)
    return (x - mean) * factor + mean
