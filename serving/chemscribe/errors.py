"""The errors that callers can act on."""


class ChemScribeError(Exception):
    """A failure whose message is written for the user."""


class InputError(ChemScribeError, ValueError):
    """The input or an option is empty, malformed or past a limit."""
