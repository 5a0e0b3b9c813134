"""Seeded TensorFlow and JAX models, and a judge that holds their converted files against the framework run eagerly."""
