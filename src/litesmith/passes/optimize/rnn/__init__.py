"""Loops over sequences."""
