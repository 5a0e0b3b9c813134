"""Running models: the reference interpreter, the LiteRT runner, and the check."""
