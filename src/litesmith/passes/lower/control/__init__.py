"""Lowers loops, branches, variables and hash tables."""
