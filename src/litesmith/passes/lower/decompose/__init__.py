"""Lowers the less common tf ops, to simpler tf ops or to a builtin of their own."""
