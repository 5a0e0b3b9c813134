"""TensorFlow's files as bytes: protobuf messages, checkpoints, and the signatures of its ops."""
