"""Errors that reach a caller. Each names its cause; the API layer puts it in the caller's envelope."""


class CutlineError(Exception):
    status = 500
    type = "server_error"
    code = "internal_error"

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.code


class BadRequest(CutlineError):
    status, type, code = 400, "invalid_request_error", "bad_request"


class Unauthorized(CutlineError):
    status, type, code = 401, "authentication_error", "invalid_api_key"


class Forbidden(CutlineError):
    status, type, code = 403, "permission_error", "forbidden"


class NotFound(CutlineError):
    status, type, code = 404, "not_found_error", "not_found"


class WrongMethod(CutlineError):
    status, type, code = 405, "invalid_request_error", "method_not_allowed"


class SlowRequest(CutlineError):
    status, type, code = 408, "invalid_request_error", "request_timeout"


class Conflict(CutlineError):
    status, type, code = 409, "invalid_request_error", "conflict"


class TooLarge(CutlineError):
    status, type, code = 413, "request_too_large", "request_too_large"


class UnsupportedEncoding(CutlineError):
    status, type, code = 415, "invalid_request_error", "unsupported_encoding"


class Invalid(CutlineError):
    status, type, code = 422, "invalid_request_error", "invalid_value"

    def __init__(self, param: str, problem: str) -> None:
        super().__init__(f"{param}: {problem}", param=param)


class NoWebSocket(CutlineError):
    status, type, code = 426, "invalid_request_error", "websocket_unsupported"


class BudgetExceeded(CutlineError):
    status, type, code = 429, "rate_limit_error", "budget_exceeded"


class HeadersTooLarge(TooLarge):
    status, code = 431, "headers_too_large"


class UpstreamFailed(CutlineError):
    status, type, code = 502, "api_error", "upstream_unreachable"


class UpstreamSilent(UpstreamFailed):
    status, code = 504, "upstream_timeout"


class UnreadableReply(UpstreamFailed):
    code = "unreadable_reply"


class Busy(CutlineError):
    status, type, code = 503, "api_error", "server_busy"


class WriterStuck(CutlineError):
    status, type, code = 503, "api_error", "writer_stuck"


class DatabaseUnavailable(CutlineError):
    status, type, code = 503, "api_error", "database_unavailable"

    def __init__(self, cause: str, *, in_doubt: bool = False) -> None:
        """`cause` is for the log. `in_doubt` means that a commit had begun, and its outcome is unknown."""
        super().__init__(
            "The database became unavailable during a write, which may or may not have been stored."
            if in_doubt
            else "The database is unavailable. Nothing was stored; try again shortly."
        )
        self.cause = cause
        self.in_doubt = in_doubt


class ConnectionsBusy(DatabaseUnavailable):
    """No connection became free in time. The database may be healthy, so this does not count as an outage."""
