"""litesmith compiles TensorFlow, Keras and StableHLO models into small, fast, checked `.tflite` files."""

__version__ = "0.1.0"
