"""Passes that turn any tfl model into one that a target accepts."""
