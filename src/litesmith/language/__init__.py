"""Decoder-only language models: from a Hugging Face model folder to the graph and the container of LiteRT-LM."""
