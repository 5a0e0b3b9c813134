"""Makes a model one that MediaPipe Tasks loads as it is: its inputs and outputs, and the metadata on them."""
