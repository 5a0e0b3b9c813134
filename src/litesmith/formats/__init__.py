"""Bytes in, bytes out: protobuf schemas, checkpoints, flatbuffers and HDF5. Knows nothing of the IR."""
