"""Seeded random Keras models: layers, options, masks, dtype policies, nesting, freezing and sharing."""

import contextlib
import io
import random

import numpy as np

ACTIVATIONS = [None, None, "relu", "tanh", "sigmoid", "gelu", "swish", "elu", "selu", "softplus", "hard_sigmoid"]
BATCH = 2


class RandomModel:
    """`model` and `inputs`, from `keras` and a seed. With `full_precision`, half-precision policies become float32."""

    def __init__(self, keras, seed, full_precision=False):
        self.keras, self.L, self.is_keras3 = keras, keras.layers, keras.__name__ == "keras"
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.forms = ["keras", "h5", "live"]
        self.steps, self.made, self.inputs, self.symbols = [], [], [], []
        policy = self.pick(*[None] * 12, "mixed_float16", "mixed_bfloat16", "float64")
        self.rounds = policy in ("mixed_float16", "mixed_bfloat16")  # Whether Keras is less exact than float32.
        self.policy = None if self.rounds and full_precision else policy
        self.has_policy = policy is not None
        self.is_stateful = self.chance(0.05)
        self.batch_size = BATCH if self.is_stateful or self.chance(0.2) else None
        self.model = self._model()
        self.varies = self.is_stateful or any("training" in step for step in self.steps)  # From call to call.
        if not all(layer.built for layer in self.model._flatten_layers() if isinstance(layer, self.L.PReLU)):
            self.run()  # As an activation, it makes its weights only now.
        self._randomize()
        self._freeze()
        if self.is_keras3 and policy is None and self.chance(0.12):
            self._quantize(full_precision)
        self.reset()

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def run(self):
        outputs = self.model(self.inputs if len(self.inputs) > 1 else self.inputs[0], training=False)
        return [np.asarray(y) for y in (outputs if isinstance(outputs, list) else [outputs])]

    def reset(self):
        for layer in self.model._flatten_layers():
            if isinstance(layer, self.L.RNN) and layer.stateful:
                layer.reset_states()

    def _model(self):
        kind = self.pick("ids", "ids", "padded", "padded", "steps", "image", "image", "image", "vector", "volume")
        tensors = [self._input(kind) for _ in range(self.pick(1, 1, 2))]
        for _ in range(self.random.randint(2, 5)):
            x = self.pick(tensors[-1], tensors[-1], self.pick(*tensors))
            with contextlib.suppress(ValueError, TypeError, NotImplementedError):  # Keras refuses this step.
                y = self._step(x, tensors)
                if all(size is None or 0 < size < 200 for size in y.shape):
                    tensors.append(y)
        outputs = [tensors[-1], *(y for y in tensors[len(self.symbols) : -1] if self.chance(0.3))]
        outputs += [self.L.GlobalAveragePooling1D()(y) for y in tensors if len(y.shape) == 3]  # This shows the mask.
        outputs += [self.L.Flatten()(y) for y in tensors[: len(self.symbols)] if len(y.shape) != 3]
        return self.keras.Model(self.symbols if len(self.symbols) > 1 else self.symbols[0], outputs)

    def _input(self, kind):
        shape = {"ids": (5,), "image": (6, 5, 4), "vector": (4,), "volume": (3, 4, 4, 2)}.get(kind, (5, 4))
        array = self.numbers.normal(size=(BATCH, *shape)).astype(np.float32)
        if kind in ("ids", "padded"):
            kept = self.numbers.random((BATCH, 5)) < 0.6
            kept[:, 2] = True
            ids = self.numbers.integers(1, 7, (BATCH, 5), np.int32)
            array = ids * kept if kind == "ids" else array * kept[..., None]
        if kind != "vector" and self.chance(0.15):
            shape = (None, *shape[1:])
        x = self.keras.Input(shape, self.batch_size, dtype=array.dtype.name)
        self.inputs.append(array)
        self.symbols.append(x)
        self.steps.append(f"{kind}{shape}")
        if kind == "ids":
            return self.new("Embedding", 7, 4, mask_zero=self.chance(0.85))(x)
        return self.new("Masking")(x) if kind == "padded" else x

    def new(self, kind, *args, **options):
        """A layer, with the options that it has in this Keras."""
        if self.has_policy and self.chance(0.7):
            options["dtype"] = self.policy
        if not hasattr(self.L, kind):
            raise NotImplementedError(kind)
        self.steps.append(f"{kind}{args}{options}")
        return getattr(self.L, kind)(*args, **options)

    def _step(self, x, tensors):
        way = self.pick(*["layer"] * 8, "merge", "merge", "attend", "nest", "nest", "nest", "share", "call", "own")
        if way == "merge":
            return self._merged(x, self.pick(*(y for y in tensors if tuple(y.shape) == tuple(x.shape))))
        if way == "attend" and len(x.shape) == 3:
            return self._attended(x, self.pick(*(y for y in tensors if len(y.shape) == 3)))
        if way == "nest":
            self.steps.append("(")
            inner = self._nested(tuple(x.shape[1:]), x.dtype, 2)
            self.steps.append(")")
            return inner(x)
        if way == "call":
            return self._called(x)
        if way == "own" and self.chance(0.4):
            return self._own_layer()(x)
        layer = self._layer(tuple(x.shape[1:]), 1 if way == "share" else 0)
        if self.chance(0.04):
            self.steps.append("{'training': True}")
            return layer(x, training=True)
        return layer(x)

    def _layer(self, shape, sharing=0.25):
        """A new layer for inputs of this shape, or one that is in use already."""
        known = [layer for layer, its_shape in self.made if its_shape == shape]
        if known and self.chance(sharing):
            self.steps.append(f"shared {(layer := self.pick(*known)).name}")
            return layer
        # Keras 2 takes ten times as long to build a recurrent layer as any other.
        makers = {
            1: [self._for_vectors],
            2: [self._windowed, *[self._recurrent] * (self.is_keras3 or self.chance(0.4))],
        }
        layer = self.pick(self._pointwise, self._weighted, *makers.get(len(shape), [self._windowed] * 3))(shape)
        self.made.append((layer, shape))
        return layer

    def _nested(self, shape, dtype, depth):
        y = x = self.keras.Input(shape, self.batch_size, dtype=dtype)
        layers = []
        for _ in range(self.random.randint(1, 3)):
            shape = tuple(y.shape[1:])
            layer = self._nested(shape, y.dtype, depth - 1) if depth and self.chance(0.25) else self._layer(shape)
            if layer not in layers:
                y = layer(y)
                layers.append(layer)
        model = self.keras.Model(x, y) if self.chance() else self.keras.Sequential(layers)
        self.made.append((model, tuple(x.shape[1:])))
        return model

    def _activation(self):
        if self.chance(0.06):
            return self.pick(self.L.PReLU, self.L.LeakyReLU, self.L.Softmax)()
        return self.pick(*ACTIVATIONS)

    def _pointwise(self, shape):
        new, pick, axis = self.new, self.pick, self.pick(-1, -1, len(shape) if shape[0] is None else 1)
        return pick(
            lambda: new("Activation", pick(*ACTIVATIONS, "softmax", "mish", "softsign")),
            lambda: new("ReLU", pick(None, 6.0, 0.8), pick(0.0, 0.2), pick(0.0, 0.3)),
            lambda: new(pick("LeakyReLU", "ELU"), pick(0.1, 1.5)),
            lambda: new("Softmax", axis),
            lambda: new(pick("Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout"), 0.3),
            lambda: new(pick("Identity", "ActivityRegularization", "Masking", "Flatten")),
            lambda: new("Rescaling", pick(0.5, 1.0, [1.5] * shape[-1]), pick(0.0, -1.0)),
            lambda: new("Normalization", mean=0.5, variance=2.0, axis=pick(-1, None), invert=self.chance(0.2)),
            lambda: new("UnitNormalization", axis),
            lambda: new("Reshape", pick((-1, shape[-1]), (-1, *shape[1:]), (-1, 1))),
            lambda: new("Permute", tuple(self.random.sample(range(1, len(shape) + 1), len(shape)))),
        )()

    def _weighted(self, shape):
        new, pick, flag = self.new, self.pick, self.chance
        affine, axis = {"center": flag(0.8), "scale": flag(0.8)}, pick(-1, -1, 1 if shape[0] else -1)

        def wrapped():
            if len(shape) < 2:
                return new("Dense", 4)
            inner = self._layer(shape[1:], 0.5) if self.chance() else new("Dense", shape[-1])
            self.made.append((inner, shape[1:]))
            if isinstance(inner, self.L.Dense):
                self.made.append((inner, shape))
            return new("TimeDistributed", inner) if not getattr(inner, "stateful", False) else inner

        return pick(
            *[lambda: new("Dense", pick(shape[-1], 3), self._activation(), use_bias=flag(0.8))] * 3,
            *[lambda: new("BatchNormalization", axis, epsilon=pick(1e-3, 0.1), **affine)] * 2,
            lambda: new("LayerNormalization", axis, pick(1e-3, 0.1), **affine),
            lambda: new("GroupNormalization", pick(1, 2, -1), epsilon=0.01, **affine),
            lambda: new("RMSNormalization", epsilon=0.01),
            lambda: new("PReLU", shared_axes=pick(None, [1]) if shape[0] else [1]),
            lambda: new("EinsumDense", "...c,cd->...d", 3, pick(*ACTIVATIONS), pick(None, "d")),
            lambda: new("EinsumDense", "abc,dce->abed", (shape[0], 2, 3), bias_axes=pick(None, "e", "de")),
            lambda: new("Dense", 3) if self.has_policy else new("SpectralNormalization", self.L.Dense(3)),
            wrapped,
            wrapped,
        )()

    def _for_vectors(self, shape):
        return self.pick(lambda: self.new("RepeatVector", 3), lambda: self._weighted(shape))()

    def _windowed(self, shape):
        new, pick, rank = self.new, self.pick, len(shape) - 1
        if rank > 3:
            return new("Flatten")

        def sizes(*choices):
            return tuple(pick(*choices) for _ in range(rank))

        def convolution(kind, *filters, **options):
            steps = pick({}, {"strides": (2,) * rank}, {"dilation_rate": 2} if rank < 3 else {})
            paddings = ["valid", "same", "same", *["causal"] * (kind == "Conv1D")]
            options |= {"padding": pick(*paddings), "use_bias": self.chance(0.8), "activation": self._activation()}
            return new(kind, *filters, sizes(1, 2, 3), **steps, **options)

        layout = {"data_format": "channels_first"} if self.chance(0.2) else {}
        layout_2d = layout if rank > 1 else {}
        margins = pick(1, sizes((0, 1), (1, 0), (0, 0))) if rank > 1 else pick(1, (0, 1))
        pool, smooth = pick("Max", "Average"), {"interpolation": pick("nearest", "bilinear")} if rank == 2 else {}
        makers = [
            *[lambda: convolution(f"Conv{rank}D", pick(2, 4), groups=pick(1, 1, 1, 2) if rank < 3 else 1)] * 2,
            lambda: convolution(f"Conv{rank}DTranspose", 2),
            lambda: convolution(f"DepthwiseConv{rank}D", depth_multiplier=pick(1, 2)),
            lambda: convolution(f"SeparableConv{rank}D", 3, depth_multiplier=pick(1, 2)),
            lambda: new(f"{pool}Pooling{rank}D", sizes(1, 2, 3), pick(None, 1, 2), pick("valid", "same")),
            lambda: new(f"Global{pool}Pooling{rank}D", keepdims=self.chance(), **layout),
            lambda: new(f"{pick('ZeroPadding', 'Cropping')}{rank}D", margins, **layout_2d),
            lambda: new(f"UpSampling{rank}D", sizes(1, 2) if rank > 1 else pick(1, 2), **smooth, **layout_2d),
            lambda: new(f"SpatialDropout{rank}D", 0.3),
        ]
        if rank == 2:
            method = pick("bilinear", "nearest", "bicubic")
            makers += [
                lambda: new("Resizing", 4, 7, method, crop_to_aspect_ratio=self.chance()),
                lambda: new(pick("CenterCrop", "CenterCrop", "RandomCrop"), 3, pick(2, 4)),
                lambda: new(pick("RandomRotation", "RandomZoom", "RandomContrast"), 0.2),
            ]
        if rank > 1:
            makers.append(lambda: new(f"ConvLSTM{rank - 1}D", 2, 2, padding="same", return_sequences=self.chance()))
        return pick(*makers)()

    def _recurrent(self, shape):
        pick, flag, kind = self.pick, self.chance, self.pick("SimpleRNN", "GRU", "LSTM")
        cell = {"activation": pick("tanh", "tanh", "relu", None), "use_bias": flag(0.8), "dropout": pick(0.0, 0.0, 0.3)}
        if kind != "SimpleRNN":
            cell["recurrent_activation"] = pick("sigmoid", "sigmoid", "hard_sigmoid")
        if kind == "GRU":
            cell["reset_after"] = flag()
        loop = {"return_sequences": flag(0.75), "go_backwards": flag(0.25), "unroll": bool(shape[0]) and flag(0.2)}
        loop |= {"zero_output_for_mask": flag(0.2), "stateful": self.is_stateful}
        if flag(0.2):
            cells = [self.new(f"{kind}Cell", pick(3, 4), **cell) for _ in range(pick(1, 2))]
            layer = self.new("RNN", cells if len(cells) > 1 else cells[0], **loop)
        else:
            layer = self.new(kind, pick(2, 4), **cell, **loop)
        return self.new("Bidirectional", layer, pick("concat", "sum", "mul", "ave")) if flag(0.25) else layer

    def _merged(self, x, y):
        kind = self.pick("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate", "Dot")
        if kind == "Dot":
            return self.new(kind, -1, normalize=self.chance())([x, y])
        return self.new(kind, *[self.pick(-1, 1)] * (kind == "Concatenate"))([x, y])

    def _attended(self, x, y):
        pick, flag = self.pick, self.chance
        call, dropout = {"use_causal_mask": flag(0.3)} | ({"training": True} if flag(0.05) else {}), pick(0.0, 0.0, 0.3)
        self.steps.append(f"{call}")
        if flag(0.3) and x.shape[-1] == y.shape[-1]:
            return self.new(pick("Attention", "AdditiveAttention"), use_scale=flag(), dropout=dropout)([x, y], **call)
        if flag(0.25):
            return self.new("GroupQueryAttention", 2, 4, pick(1, 2), dropout=dropout, use_bias=flag())(x, y, **call)
        options = {"value_dim": pick(None, 3), "use_bias": flag(0.8), "output_shape": pick(None, None, (3,))}
        return self.new("MultiHeadAttention", pick(1, 2), 2, dropout=dropout, **options)(x, y, **call)

    def _called(self, x):
        """A call of `keras.ops`, or in Keras 2 of TensorFlow."""
        import tensorflow as tf

        K = self.keras.ops if self.is_keras3 else tf
        calls = {
            "cast": lambda: K.cast(x, "float32"),
            "arithmetic": lambda: x * 0.5 + 1,
            "slice": lambda: x[:, 1:],
            "tanh": lambda: K.tanh(x),
            "stop_gradient": lambda: K.stop_gradient(x),
            "mean": lambda: (K.mean if self.is_keras3 else K.reduce_mean)(x, axis=-1, keepdims=True),
        }
        self.steps.append(name := self.pick(*calls))
        return calls[name]()

    def _own_layer(self):
        """The user's code under a name of Keras's. Only some files record enough to tell the two apart."""
        L = self.L

        def relu(x):
            return x * x

        class Dense(L.Dense):
            def call(self, x):
                return super().call(x) * 2

        class Rescaling(L.Layer):
            def call(self, x):
                return x / 3

        def patched():
            layer = L.Activation("tanh")
            layer.call = lambda x: x * 3
            return layer

        make, blind = self.pick(
            (lambda: L.Activation(relu), () if self.is_keras3 else ("keras", "h5")),
            (lambda: L.TimeDistributed(L.Dense(3, relu)), () if self.is_keras3 else ("keras", "h5")),
            (lambda: Dense(3), ("h5",)),
            (Rescaling, ()),
            (patched, ("keras", "h5")),
        )
        self.forms = [form for form in self.forms if form not in blind]
        self.steps.append(f"own {type(layer := make()).__name__}")
        return layer

    def _randomize(self):
        """Fresh biases are 0 and fresh scales 1, which would hide a mix-up."""
        for weight in self.model.weights:
            if "float" in str(weight.dtype):
                values = self.numbers.normal(size=weight.shape) / np.sqrt(np.prod(weight.shape[:-1], dtype=int) + 1)
                weight.assign(np.abs(values) + 0.2 if "variance" in weight.name else values)

    def _freeze(self):
        layers = list(self.model._flatten_layers(include_self=False))
        for _ in range(self.pick(0, 1, 2, 3, 5)):
            layer = self.pick(*layers, *(layer for layer in layers if isinstance(layer, self.keras.Model)))
            layer.trainable = False
            inner = self.pick(*layer._flatten_layers())
            inner.trainable = inner is not layer and self.chance(0.7)
            self.steps.append(f"froze {layer.name}, {inner.name} is {inner.trainable}")
        if self.is_keras3 and self.model.trainable_weights and self.chance(0.1):
            self.pick(*self.model.trainable_weights).trainable = False

    def _quantize(self, full_precision):
        mode, block_size = self.pick(("int8", None), ("int4", 2), ("int4", 128), ("int4", None))
        self.steps.append(f"quantized to {mode}, {block_size}")
        with contextlib.redirect_stdout(io.StringIO()):
            if mode == "int4" and hasattr(self.keras.quantizers, "abs_max_quantize_grouped_with_zero_point"):
                self.model.quantize(config=self.keras.quantizers.Int4QuantizationConfig(block_size=block_size))
            else:
                self.model.quantize(mode)
        for layer in self.model._flatten_layers():
            if getattr(layer, "inputs_quantizer", None) is not None:  # Keras also rounds what these layers are given.
                self.rounds = True
                if full_precision:
                    layer.inputs_quantizer = None
