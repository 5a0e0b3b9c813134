"""The order of things, from a source model to a checked file."""
