"""Synthesis prose in, operations out."""
