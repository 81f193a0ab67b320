"""The errors that callers can act on."""


class ChemScribeError(Exception):
    """A failure whose message is written for the user."""


class InputError(ChemScribeError, ValueError):
    """The input or an option is empty, malformed or past a limit. `field` names it, if one does."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class ServerError(ChemScribeError):
    """A gateway or an engine could not do the work.

    `code` is a gRPC status, such as "UNAVAILABLE". `retry_after` is a hint in seconds, or None.
    """

    def __init__(self, message: str, code: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after


def unavailable(message: str) -> ServerError:
    return ServerError(message, "UNAVAILABLE")


def overloaded(retry_after: float) -> ServerError:
    return ServerError(
        "too much work is waiting; try again later", "RESOURCE_EXHAUSTED", retry_after
    )
