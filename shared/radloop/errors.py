"""Errors whose message is meant for the user. The API turns each into a problem reply."""


class RadloopError(Exception):
    status = 500

    def __init__(self, message: str, **extensions: object) -> None:
        """`extensions` become further members of the problem reply."""
        super().__init__(message)
        self.extensions = extensions


class NotSignedIn(RadloopError):
    status = 401


class Forbidden(RadloopError):
    status = 403


class NotFound(RadloopError):
    status = 404


class Damaged(NotFound):
    """A stored object is missing, or is not what was written."""


class Conflict(RadloopError):
    status = 409


class Invalid(RadloopError):
    status = 422


class TooManyAttempts(RadloopError):
    status = 429

    def __init__(self, seconds: int) -> None:
        super().__init__(f"There were too many wrong passwords. Try again in {-(-seconds // 60)} min.")
        self.seconds = seconds


class BadGateway(RadloopError):
    status = 502


class Unavailable(RadloopError):
    status = 503


class StoreUnavailable(Unavailable):
    """The object store is down or full."""
