"""The names under which a server answers, and the pages that may call it from a browser."""

import fnmatch
import ipaddress
import re
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from umwelten.api.common.refusals import Refusal
from umwelten.infra.errors import ConfigError, one_line

_HOST = re.compile(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:\d{1,5})?")


class Places:
    def __init__(self, environ: Mapping[str, str], prefix: str) -> None:
        def listed(name: str) -> list[str]:
            return [
                each.rstrip("/") for each in re.split(r"[,\s]+", environ.get(f"{prefix}_{name}", "").lower()) if each
            ]

        self._prefix = prefix
        self._base = environ.get("BASE_URL", "").strip().rstrip("/")
        if self._base and not re.fullmatch(rf"https?://{_HOST.pattern}(/[\w./~%-]*)?", self._base, re.I | re.ASCII):
            raise ConfigError(f'BASE_URL must be like https://agent.example.com, not "{one_line(self._base, 80)}"')
        hosts = [re.sub(r"^https?://|:\d+$", "", each) for each in listed("ALLOWED_HOSTS")]
        self._hosts = ["localhost", "*.localhost", urlsplit(self._base).hostname or "localhost", *hosts]
        self._origins = listed("ALLOWED_ORIGINS")
        self.is_also_ours: Callable[[str], bool] = lambda _: False

    def public_origin(self, headers: Headers) -> str:
        """Where the caller reaches this server. A name that is not ours may be a hostile page's, made to point here."""
        host = _HOST.fullmatch(headers.get("host", "").lower())
        if not (host and self._is_ours(host[1].strip("[]").rstrip("."))):
            named = one_line(headers.get("host", ""), 80)
            raise Refusal(
                403, f'This server does not answer as "{named}"; BASE_URL or {self._prefix}_ALLOWED_HOSTS can name it'
            )
        scheme, forwarded = (
            headers.get(f"x-forwarded-{name}", "").split(",")[0].strip().lower() for name in ("proto", "host")
        )
        if not _HOST.fullmatch(forwarded) or forwarded == urlsplit(self._base).netloc.lower():
            forwarded = ""
        prefix = headers.get("x-forwarded-prefix", "").rstrip("/")
        place = f"{forwarded}{prefix}" if forwarded and re.fullmatch(r"(/[\w.~%-]+)*", prefix, re.ASCII) else forwarded
        return (not forwarded and self._base) or f"{'https' if scheme == 'https' else 'http'}://{place or host[0]}"

    def foreign_origin(self, headers: Headers, public_origin: str, *, is_open: bool) -> str | None:
        """The other site whose page makes this request, if it is allowed to."""
        origin = headers.get("origin", "").lower()
        if not origin or origin.partition("://")[2] in (
            headers["host"].lower(),
            urlsplit(public_origin).netloc.lower(),
        ):
            return None
        if origin in self._origins or ("*" in self._origins and not is_open):
            return origin
        raise Refusal(
            403, f"Pages at {one_line(origin, 80)} may not call; {self._prefix}_ALLOWED_ORIGINS can name them"
        )

    def framers(self) -> list[str]:
        """The pages that may show one of ours in a frame. Any other could trick a person into pressing its buttons."""
        named = [each for each in self._origins if re.fullmatch(rf"https?://{_HOST.pattern}", each)]
        return ["http://127.0.0.1:*", "http://localhost:*", "http://*.localhost:*", *named]

    def _is_ours(self, name: str) -> bool:
        try:
            return bool(ipaddress.ip_address(name))
        except ValueError:
            return any(fnmatch.fnmatchcase(name, pattern) for pattern in self._hosts) or self.is_also_ours(name)
