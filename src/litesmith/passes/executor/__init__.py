"""Passes on TensorFlow's graphs as they are: islands of ops with control edges between them."""
