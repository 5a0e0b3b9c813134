"""Variables and hash tables."""
