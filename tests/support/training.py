"""Small networks to train, and the means to train one in eager TensorFlow and in LiteRT side by side."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import litesmith
from litesmith.importers import load

CLASSES = 4


def classifier(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((12, 12, 3)),
            layers.Conv2D(6, 3, padding="same"),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Conv2D(8, 3, strides=2, activation="relu"),
            layers.Flatten(),
            layers.Dense(CLASSES),
        ]
    )


def encoder_decoder(keras):
    layers = keras.layers
    image = keras.Input((8, 8, 2))
    skip = layers.LeakyReLU()(layers.Conv2D(4, 3, padding="same", dilation_rate=2)(image))
    x = layers.ReLU(6.0)(layers.DepthwiseConv2D(3, strides=2, padding="same", depth_multiplier=2)(skip))
    x = layers.Multiply()([x, layers.GlobalAveragePooling2D(keepdims=True)(x)])
    x = layers.LayerNormalization()(layers.Conv2D(4, 3, padding="same", groups=2, activation="elu")(x))
    larger = layers.Conv2DTranspose(4, 3, 2, "same")(x), layers.UpSampling2D(interpolation="bilinear")(x)
    x = layers.AveragePooling2D(3, 2, "same")(layers.Cropping2D(1)(layers.Concatenate()([skip, *larger])))
    return keras.Model(image, layers.Dense(CLASSES)(layers.GlobalMaxPooling2D()(x)))


def volumes(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((4, 6, 6, 2)),
            layers.Conv3D(3, 3, padding="same", activation="selu"),
            layers.MaxPooling3D(),
            layers.Conv3DTranspose(2, 2, 2),
            layers.AveragePooling3D(2, 1, "same"),
            layers.Reshape((-1, 2)),
            layers.Conv1D(CLASSES, 3, 2, activation="softplus"),
            layers.GlobalAveragePooling1D(),
        ]
    )


def text(keras):
    layers = keras.layers
    words = keras.Input((5,), dtype="int32")
    x = layers.GRU(3, return_sequences=True)(layers.Embedding(9, 4)(words))
    return keras.Model(words, layers.Dense(CLASSES)(x[:, -1]))


def exported(path, function, specs, state):
    """Writes `function` as a SavedModel, whose signature takes arguments named x0, x1 and so on."""
    import tensorflow as tf

    module = tf.Module()
    module.state = state
    specs = [tf.TensorSpec(shape, dtype, f"x{index}") for index, (shape, dtype) in enumerate(specs)]
    tf.saved_model.save(module, path, signatures=tf.function(function, input_signature=specs, autograph=False))
    return path


def named(arrays):
    return {f"x{index}": array for index, array in enumerate(arrays)}


def in_litert(path):
    """The converted model's signature, and the names of its operators. It loads only if all of them are builtin."""
    interpreter = Interpreter(model_content=bytes(litesmith.convert(path, verify=False)))
    return interpreter.get_signature_runner(), {op["op_name"] for op in interpreter._get_ops_details()}


def in_interpreter(path):
    from litesmith.runtime.interpreter import Interpreter

    interpreter = Interpreter(load(path))
    return lambda **inputs: interpreter.run(inputs)


def losses(keras, network, optimizer, steps, path):
    """The losses of each step in LiteRT and in eager TensorFlow, on batches of changing size."""
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = network(keras)
    weights, shape, dtype = model.trainable_variables, tuple(model.inputs[0].shape[1:]), model.inputs[0].dtype
    cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = cross_entropy(y, model(x, training=True))
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return {"loss": loss}

    if keras.__name__ == "keras":
        optimizer.build(weights)
        state = [variable.value for variable in model.variables + optimizer.variables]
    else:
        state = [*model.variables, optimizer]
    run, _ = in_litert(exported(path, step, [((None, *shape), dtype), ((None,), "int32")], state))

    random = np.random.default_rng(0)
    pool = random.integers(0, 9, (8, *shape), np.int32) if dtype == "int32" else random.normal(size=(8, *shape))
    pool, labels = pool.astype(tf.as_dtype(dtype).name), np.arange(8, dtype=np.int32) % CLASSES
    batches = [(pool[:size], labels[:size]) for size in np.resize([8, 1, 5, 3], steps)]
    got = [run(**named(batch))["loss"] for batch in batches]
    return np.array(got), np.array([step(*map(tf.constant, batch))["loss"] for batch in batches])
