"""The errors that callers can act on."""


class ChemScribeError(Exception):
    """A failure whose message is written for the user."""


class InputError(ChemScribeError, ValueError):
    """The input or an option is empty, malformed or past a limit."""


class ServerError(ChemScribeError):
    """A gateway is out of reach, or failed. `code` is the gRPC status: "UNAVAILABLE"."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code
