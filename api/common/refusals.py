"""Saying no over HTTP, with the cause."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from umwelten.core.errors import TaskError
from umwelten.infra.errors import ConfigError, ServiceError, UmweltenError, one_line
from umwelten.infra.masking import masked

log = logging.getLogger(__name__)

_OPENAI_KINDS = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}


class Refusal(UmweltenError):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, dict(headers or {})

    def response(self, path: str) -> Response:
        return JSONResponse(self.body(path), self.status, self.headers)

    def body(self, path: str) -> dict[str, object]:
        message = masked(str(self))
        if not path.startswith("/v1/"):
            return {"error": message}
        kind = _OPENAI_KINDS.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def not_found(what: str, name: str) -> Refusal:
    """Also for what is somebody else's, so that its existence is not given away."""
    return Refusal(404, f'There is no {what} "{one_line(name, 80)}"')


def as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case ConfigError() | ServiceError():
            return Refusal(503, str(error))
        case TaskError():  # a client's own retry would run the whole turn again
            return Refusal(502, str(error), {"x-should-retry": "false"})
        case HTTPException():
            return Refusal(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            return Refusal(400, one_line("; ".join(faults)))
    return Refusal(400, str(error))


def refusal_for(request: Request, error: Exception) -> Response:
    """A fault of the server's names its files or its database, which is not for strangers."""
    refusal = as_refusal(error)
    if isinstance(error, ConfigError | ServiceError) and getattr(request.state, "user", None) is None:
        log.warning("%s", error)
        refusal = Refusal(503, "The server cannot answer now; its log has the cause")
    return refusal.response(request.scope["path"])


def explain_errors(app: FastAPI) -> None:
    async def explain(request: Request, error: Exception) -> Response:
        return refusal_for(request, error)

    for kind in (UmweltenError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, explain)
