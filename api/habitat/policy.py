"""Which of a Habitat's routes are public, and how a caller of the others is known."""

import re
import time
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from umwelten.api.common.bodies import bearer_of
from umwelten.api.common.identity import User
from umwelten.api.common.pages import page
from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat.door import ASLEEP, RETRY_SOON, Door
from umwelten.api.habitat.grants import RESOURCE, TOKEN_PREFIX, Grants
from umwelten.api.habitat.health import Metrics

_PUBLIC = re.compile(
    r"/|/health|/ready|/openapi\.json|/api/(status|manifest)|/\.well-known/.*|/oauth/[\w-]+|/connect/[^/]+/callback"
    r"|/shell(/.*)?"
)
_HOSTED_FILE = re.compile(r"/agents/[^/]+(/(?!mcp/?$).*)?")
# The Shell's own code, which an MCP Apps host runs in a sandbox of its own.
_SHELL_CODE = re.compile(r"/shell/((components|lib|styles|substrate|vendor)/[\w-]+|[\w-]+)\.(js|css)")
_PROBES = ("/health", "/ready", "/metrics", "/api/activity", "/api/sleep")
_HOW_TO_GET_IN = "Send `Authorization: Bearer TOKEN`. The operator makes a token with `umwelten token USER -w DIR`."


def is_public(method: str, path: str) -> bool:
    return bool(_PUBLIC.fullmatch(path)) or _is_hosted_file(method, path)


def _is_hosted_file(method: str, path: str) -> bool:
    return method == "GET" and bool(_HOSTED_FILE.fullmatch(path))


class _Unknown(Refusal):
    """Clients compare `error` with "Unauthorized", so the remedy stands beside it. OpenAI's show only a message."""

    def body(self, path: str) -> dict[str, object]:
        if path.startswith("/v1/"):
            return Refusal(self.status, f"{self}. {_HOW_TO_GET_IN}").body(path)
        return super().body(path) | {"hint": _HOW_TO_GET_IN}


class _AskForToken(Refusal):
    def response(self, path: str) -> Response:
        form = '<form><label>Your token or API key<input name="token" type="password" autofocus></label>'
        return page("Connect an account", str(self), markup=f"{form}<button>Go on</button></form>", status=self.status)


class HabitatPolicy:
    def __init__(self, door: Door, metrics: Metrics) -> None:
        self._door, self._metrics = door, metrics

    @property
    def is_open(self) -> bool:
        return self._door.keeper.mode == "open"

    async def admit(self, request: Request) -> User | None:
        door, path, origin = self._door, request.scope["path"], request.state.origin
        if is_public(request.method, path):
            return None
        token, resource = bearer_of(request.headers), RESOURCE.match(path)
        is_link = request.method == "GET" and path.split("/")[:2] == ["", "connect"]
        if is_link:  # which cannot carry a header
            token = token or request.query_params.get("jwt") or request.query_params.get("token")
        user = await door.keeper.identify(token)
        if user is None and resource and token and token.startswith(TOKEN_PREFIX):
            user = await Grants(door, origin).user_of(token, resource[0])
        if user is None:
            fault = token and (await door.keeper.fault_of(token)).replace('"', "'")
            if is_link and "text/html" in request.headers.get("accept", ""):
                raise _AskForToken(401, f"{fault}." if fault else "Say who you are, so that the account becomes yours.")
            told = {"error": "invalid_token", "error_description": fault} if fault else {}
            if resource:
                told["resource_metadata"] = f"{origin}/.well-known/oauth-protected-resource{quote(resource[0])}"
            challenge = ", ".join(f'{name}="{value}"' for name, value in told.items())
            raise _Unknown(401, "Unauthorized", {"www-authenticate": f"Bearer {challenge}".strip()})
        if path not in _PROBES:
            if door.is_asleep:
                raise Refusal(503, "This habitat is going to sleep; send the request again", RETRY_SOON | {ASLEEP: "1"})
            door.last_request_at = time.time()
            door.changing.update([] if request.method == "GET" else [id(request.scope)])
        return user

    def leave(self, request: Request) -> None:
        if id(request.scope) in self._door.changing:
            self._door.changing.discard(id(request.scope))
            self._door.last_request_at = time.time()

    def is_for_any_page(self, request: Request) -> bool:
        path = request.scope["path"]
        is_versioned = path.startswith("/shell/custom/") and "version" in request.query_params
        is_code = request.method == "GET" and bool(is_versioned or _SHELL_CODE.fullmatch(path))
        return is_code or _is_hosted_file(request.method, path)

    def is_json_rpc(self, path: str) -> bool:
        return path == "/a2a" or bool(RESOURCE.match(path))

    def takes_forms(self, path: str) -> bool:
        return path.startswith("/oauth/")

    def record(self, request: Request, status: int, seconds: float) -> None:
        self._metrics.count(request.method, getattr(request.scope.get("route"), "path", "other"), status, seconds)
