"""Signing in to MCP servers. The tokens are kept in UMWELTEN_HOME, where every process of the user's finds them."""

from mcp.client.oauth import FileOAuthStore, OAuthApp, ServerSettings, UserAuth, authorize_in_browser

from umwelten.infra.settings import settings
from umwelten.protocols.mcp_server import McpServer


def oauth_for(server: McpServer, *, may_sign_in: bool) -> UserAuth:
    """Only a command that a person is running opens a browser. Tokens are refreshed in any case."""
    url = str(server.url)
    callback = f"http://127.0.0.1:{server.oauth.callback_port}/{{issuer_hash}}/callback"
    app = OAuthApp(
        "Umwelten",
        store=FileOAuthStore(settings().home / "mcp-auth", encryption_key=None),
        redirect_uri=callback,
        authorization_handler=authorize_in_browser if may_sign_in else None,
        server_settings={url: ServerSettings(scopes=server.oauth.scopes)},
    )
    return app.auth(url, user_id="local")


async def sign_out(server: McpServer) -> bool:
    """False if there was no sign-in to forget."""
    auth = oauth_for(server, may_sign_in=False)
    had_tokens = await auth.get_tokens() is not None
    await auth.delete_tokens()
    return had_tokens
