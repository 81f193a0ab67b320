"""The errors of fetching, building and opening models."""


class ModelError(Exception):
    """A model cannot be found, built or loaded. The message is written for the user."""


class DamagedModelError(ModelError):
    """A file of a model folder is missing, or does not match its checksum."""
