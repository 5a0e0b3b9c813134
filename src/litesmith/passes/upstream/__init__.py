"""What only `litesmith opt` needs, to answer to the flags of TensorFlow's and LiteRT's own tools."""
