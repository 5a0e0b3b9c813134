"""The tables of lowerings: the functions that turn a layer's call into tf ops, built in or from a plug-in."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from litesmith.errors import ConversionError

Function = Callable[..., Any]
LoweringT = TypeVar("LoweringT", bound=Callable[..., Any])

UNSUPPORTED_HINT = (
    "add --trust-code to load the model with Keras, convert what model.export('saved_model') writes, "
    "or describe the layer with litesmith.keras_layer (see docs/keras.md)"
)


class Lowering(NamedTuple):
    """How to convert a layer. `function` takes the layer and the arguments of `call`, and returns its result."""

    function: Callable[..., Any]
    keeps_mask: bool = False
    casts_inputs: bool = True


BUILT_IN: dict[str, Lowering] = {}
PLUG_INS: dict[str, Lowering] = {}
PLUG_IN_NAMES: dict[str, Any] = {}
"""The global names of the plug-in files, which `--trust-code` hands to Keras."""


def lowering(*kinds: str, keeps_mask: bool = False, casts_inputs: bool = True) -> Callable[[LoweringT], LoweringT]:
    """Registers a function for built-in layer classes. With `keeps_mask`, the input's mask goes to the output."""

    def register(function: LoweringT) -> LoweringT:
        BUILT_IN.update(dict.fromkeys(kinds, Lowering(function, keeps_mask, casts_inputs)))
        return function

    return register


def keras_layer(name: str, *, keeps_mask: bool = False) -> Callable[[LoweringT], LoweringT]:
    """Teaches litesmith a custom Keras layer class, or one layer (such as a Lambda) by its own name.

        @litesmith.keras_layer("Scale")
        def scale(layer, x):
            return layer.ops.tanh(x * layer.weights[0]) * layer.config["limit"]

    The function gets the `Layer` and then the arguments of the layer's `call` method. Pass `keeps_mask=True`
    where the layer sets `supports_masking`.
    """

    def register(function: LoweringT) -> LoweringT:
        PLUG_INS[name] = Lowering(function, keeps_mask)
        return function

    return register


def call_lowering(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a lowering, and refuses a keyword argument that it does not take, since that may change the result."""
    parameters = inspect.signature(function).parameters if kwargs else {}
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in sorted(kwargs.keys() - parameters.keys()):
            raise ConversionError(
                f"litesmith does not know what the argument '{key}' of this call does", hint=UNSUPPORTED_HINT
            )
    return function(*args, **kwargs)


def renamed(function: Function, **names: str) -> Function:
    """Wraps `function` to take TensorFlow's keywords. `names` maps them to its own, or to "" to ignore one."""
    return lambda *args, **kwargs: call_lowering(
        function, *args, **{names.get(key, key): value for key, value in kwargs.items() if names.get(key, key)}
    )
