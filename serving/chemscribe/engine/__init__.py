"""Continuous batching over tokens. Nothing here knows any chemistry."""
