"""Splits a tfl model among devices: annotate its ops, raise subgraphs, make their views, cost them, and pick."""
