import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support.habitats import calls, configure
from tests.support.served import Server, answer_of, talkative
from tests.support.stand_in import Response, stand_in
from umwelten.api.common.identity import Doorkeeper
from umwelten.infra import tokens
from umwelten.infra.errors import ConfigError, ServiceError

RSA = rsa.generate_private_key(65537, 2048)
PEM = (
    RSA.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
)


def signed(key=RSA, algorithm="RS256", kid=None, **changes):
    claims = {"sub": "ada", "aud": "shop", "iss": "https://saas.example", "exp": time.time() + 300} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key, algorithm, {"kid": kid} if kid else None)


def keeper(tmp_path, **settings):
    environ = {f"HABITAT_AUTH_{name}": value for name, value in settings.items()}
    return Doorkeeper(environ, "HABITAT", tokens.OwnKey(tmp_path / "key.pem"))


def jwk(key, kid):
    return jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": kid}


async def test_a_token_needs_the_key_the_audience_the_issuer_a_subject_and_an_expiry(tmp_path):
    door = keeper(tmp_path, AUDIENCE="shop", PUBLIC_KEY=PEM.replace("\n", "\\n"), ISSUER="https://saas.example")
    faults = [
        {"exp": None},
        {"aud": None},
        {"sub": None},
        {"exp": time.time() - 30},
        {"aud": "other"},
        {"iss": "other"},
    ]
    faults += [{"sub": ""}, {"sub": "a\nb"}, {"sub": "bearer-user"}, {"exp": float("inf")}, {"nbf": time.time() + 60}]
    forged = [signed(None, "none"), signed("k" * 32, "HS256"), signed(ec.generate_private_key(ec.SECP256R1()), "ES256")]

    for token in [*(signed(**each) for each in faults), *forged, "a.b.c", "é", None]:
        assert await door.identify(token) is None, token
    assert (await door.identify(signed(algorithm="PS384", name="Ada", exp=time.time() - 1))).name == "Ada"
    assert [(await door.identify(signed(operator=each))).is_operator for each in (True, "false", 1, None)] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"AUDIENCE": "a"},
        {"JWKS_URL": "https://k.example"},
        {"ISSUER": "i"},
        {"AUDIENCE": "a", "PUBLIC_KEY": "nope"},
        {"AUDIENCE": "a", "PUBLIC_KEY": PEM, "JWKS_URL": "https://k.example"},
    ],
)
def test_partial_settings_stop_the_start(tmp_path, settings):
    with pytest.raises(ConfigError, match="HABITAT_AUTH_PUBLIC_KEY"):
        keeper(tmp_path, **settings)


async def test_a_key_set_is_cached_follows_a_rotation_and_outlasts_an_outage(tmp_path, monkeypatch):
    old, new = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    response = Response({"keys": [jwk(old, "old")]})
    with stand_in(lambda _: response) as (url, received):
        door = keeper(tmp_path, AUDIENCE="shop", JWKS_URL=f"{url}/jwks")

        async def accepts(key, kid):
            return await door.identify(signed(key, "ES256", kid)) is not None

        monkeypatch.setattr(tokens, "JWKS_PAUSE_SECONDS", 600)
        assert [await accepts(old, kid) for kid in ("old", "old", "made-up", "made-up-too")] == [
            True,
            True,
            False,
            False,
        ]
        assert (len(received), door.authorization_server) == (1, url)

        monkeypatch.setattr(tokens, "JWKS_PAUSE_SECONDS", 0)
        response.body = {"keys": [jwk(new, "new")]}
        assert (await accepts(new, "new"), await accepts(old, "old")) == (True, False)

        monkeypatch.setattr(tokens, "JWKS_SECONDS", 0)
        response.status = 500
        assert await accepts(new, "new")
        monkeypatch.setattr(tokens, "JWKS_STALE_SECONDS", 0)
        with pytest.raises(ServiceError):
            await accepts(new, "new")


def test_an_open_server_stays_on_loopback_until_the_first_token_and_a_new_key_voids_the_old(machine):
    model = machine.model(talkative)
    exposed = machine.run("habitat", "serve", "--host", "0.0.0.0", "--port", 0, expect=1)
    server = Server(machine)
    taken = machine.run("habitat", "serve", "--port", server.port, expect=1)
    assert ("needs authentication" in exposed.err, "--port" in taken.err) == (True, True)
    assert server.stranger.get("/api/me").json()["operator"]

    ada = server.client(machine.run("token", "ada", "--name", "Ada", "--expires", "2h").out.strip())
    assert server.stranger.get("/api/me").status_code == 401
    assert ada.get("/api/me").json() == {"userId": "ada", "displayName": "Ada", "email": None, "operator": False}
    claims = jwt.decode(ada.token, machine.run("token", "--public-key").out, ["ES256"], audience="umwelten-habitat")
    assert claims["exp"] - claims["iat"] == 7200

    boss = server.client(machine.run("token", "boss", "--operator", "--rotate").out.strip())
    assert ada.get("/api/me").status_code == 401
    boss.post(
        "/api/inference", json={"provider": "vllm", "model": "larger", "apiKey": "key-for-the-model"}
    ).raise_for_status()
    boss.say("hi")
    assert (model.requests[-1].body["model"], boss.get("/health").json()["model"]) == ("larger", "vllm/larger")
    assert json.loads((machine.work / "secrets.json").read_text()) == {"VLLM_API_KEY": "key-for-the-model"}

    (machine.work / "config.json").write_text("{")
    broken = boss.post("/api/chat", json={"messages": [{"role": "user", "content": "hi"}]})
    assert "its log has the cause" in server.stranger.get("/.well-known/agent-card.json").text
    assert (broken.status_code, "config.json line 1" in broken.text, boss.get("/health").status_code) == (
        503,
        True,
        200,
    )
    (machine.work / ".umwelten/store/token-key.pem").unlink()
    assert server.stranger.get("/api/me").status_code == 401


@pytest.mark.full
def test_room_history_is_asked_of_the_callers_issuer_with_their_token(machine):
    machine.model(talkative)
    configure(machine.work)
    with stand_in(lambda _: Response({"messages": [{"text": "lunch?"}]})) as (saas, received):
        machine.env |= {"HABITAT_AUTH_AUDIENCE": "shop", "HABITAT_AUTH_PUBLIC_KEY": PEM, "HABITAT_AUTH_ISSUER": saas}
        server, call = Server(machine), calls(["room_history", {"limit": 5}])
        ada = server.client(signed(iss=saas))

        heard, unheard = answer_of(ada.say(call)), answer_of(server.user("ada").say(call))

    [asked] = received
    assert (asked.path, asked.json, asked.headers["authorization"]) == (
        "/api/agent/room-history",
        {"limit": 5},
        f"Bearer {ada.token}",
    )
    assert ("lunch?" in heard, "from no room" in unheard) == (True, True)
    challenge = server.stranger.post("/mcp", json={}).headers["www-authenticate"]
    metadata = server.stranger.get(challenge.removeprefix("Bearer resource_metadata=").strip('"')).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{server.url}/mcp", [saas])


def test_a_refused_token_is_told_why_and_a_browser_at_a_connect_link_is_asked_for_one(served, ada):
    expired = tokens.OwnKey(served.work / ".umwelten" / "store" / "token-key.pem").issue("ada", -60, {})
    for token, cause in ((expired, "The token has expired"), ("wrong", "It is neither a key")):
        assert f'error_description="{cause}' in served.client(token).get("/api/me").headers["www-authenticate"]
    asked = served.stranger.get("/connect/fitness", headers={"accept": "text/html"})
    assert (asked.status_code, '<input name="token"' in asked.text) == (401, True)
    assert served.stranger.get("/connect/fitness", params={"token": ada.token}).status_code == 302
