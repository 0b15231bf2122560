"""Saying no to a buyer or a Supplier, in the shape of OpenAI's errors."""

from collections.abc import Mapping
from typing import Any

from umwelten.infra.errors import UmweltenError

_TYPES = {401: "authentication_error", 402: "insufficient_quota", 403: "permission_error", 429: "rate_limit_error"}
LATER = {"retry-after": "1"}
FINAL = {"x-should-retry": "false"}


class Refused(UmweltenError):
    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None, **more: Any
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers, self._more = status, code, dict(headers or {}), more

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code, **self._more}}


def invalid(message: str, param: str | None = None) -> Refused:
    return Refused(400, "invalid_body", message, param=param)


def without_credit() -> Refused:
    return Refused(402, "insufficient_balance", "The balance does not cover this request")


def unavailable(why: str) -> Refused:
    return Refused(503, "unavailable", f"The Exchange cannot take requests now, as {why}; nothing is charged", LATER)
