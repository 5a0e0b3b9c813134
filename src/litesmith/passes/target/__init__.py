"""Passes that suit a tfl model to its target, and say why where they cannot."""
