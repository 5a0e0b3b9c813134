"""Calls, branches, loops and lists."""
