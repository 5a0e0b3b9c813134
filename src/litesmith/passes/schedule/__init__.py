"""The order of ops, and so the memory that a model needs."""
