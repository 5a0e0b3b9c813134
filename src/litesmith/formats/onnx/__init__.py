"""ONNX files: their protobuf messages, and their tensors, which are read in place."""
