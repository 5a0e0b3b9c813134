"""Brings a model of any dialect into its simplest form: simplification, shapes, inlining and freezing."""
