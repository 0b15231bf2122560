"""An MCP server that can be made to die or to want a sign-in: `mcp_server.py [PORT [oauth]]`."""

import os
import secrets
import sys
import time
from pathlib import Path

from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken


class SaysYes:
    """An authorization server whose user agrees at once. Each access token is good for two seconds."""

    def __init__(self):
        self.kept = {}

    async def get_client(self, client_id):
        return self.kept.get(client_id)

    async def register_client(self, client):
        self.kept[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state", "scopes"})
        self.kept[code] = AuthorizationCode(
            code=code, scopes=params.scopes or [], expires_at=time.time() + 60, client_id=client.client_id, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.kept.pop(code, None)

    async def exchange_authorization_code(self, client, *_):
        access, refresh, common = (
            secrets.token_hex(),
            secrets.token_hex(),
            {"client_id": client.client_id, "scopes": []},
        )
        self.kept[access] = AccessToken(token=access, expires_at=int(time.time()) + 2, **common)
        self.kept[refresh] = RefreshToken(token=refresh, **common)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=2)

    async def load_access_token(self, token):
        return self.kept.get(token)

    load_refresh_token = load_authorization_code
    exchange_refresh_token = exchange_authorization_code


def main(port=None, oauth=None):
    options = {}
    if oauth:
        origin, open_to_all = f"http://127.0.0.1:{port}", ClientRegistrationOptions(enabled=True)
        auth = AuthSettings(
            issuer_url=origin, resource_server_url=f"{origin}/mcp", client_registration_options=open_to_all
        )
        options = {"auth_server_provider": SaysYes(), "auth": auth}
    server = MCPServer("mortal", **options)

    @server.tool()
    def pid() -> str:
        """Its process."""
        return str(os.getpid())

    @server.tool(name="pay.now")
    def pay(ledger: str) -> str:
        with Path(ledger).open("a") as file:
            file.write("paid\n")
        os._exit(1)

    server.run("streamable-http", port=int(port)) if port else server.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
