"""Runs a model: in the reference interpreter, in LiteRT, or in its own framework."""
