"""The bytes of a .tflite file: its tables, its builtin operators and the layout of tensor data."""
