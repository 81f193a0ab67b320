"""A base checkpoint and an adapter in, a model folder out, without torch."""
