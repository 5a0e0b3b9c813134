"""Rewrites of tfl ops that make the file smaller and faster."""
