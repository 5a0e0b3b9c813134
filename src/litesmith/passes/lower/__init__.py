"""From tf to tfl: first the shapes that lowering would break up, then op by op."""

REFUSAL = "litesmith.refusal"
"""The attribute that says why an op was not lowered."""
