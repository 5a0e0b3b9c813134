"""Rewrites, grouped by what they achieve."""
