"""The attributes and tensors of tf ops, to and from TensorFlow's protobuf messages."""
