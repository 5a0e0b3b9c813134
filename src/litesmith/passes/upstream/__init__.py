"""The passes that only `litesmith opt` runs, to support the flags of TensorFlow's and LiteRT's own tools."""
