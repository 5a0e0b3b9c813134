"""Lowers the source dialects to tfl: multi-op patterns first, which lowering would destroy, and then single ops."""

REFUSAL = "litesmith.refusal"
"""The attribute that says why an op was not lowered."""
