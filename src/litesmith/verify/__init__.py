"""Compares a converted model with its source: inputs, comparison, verdicts and bisection."""
