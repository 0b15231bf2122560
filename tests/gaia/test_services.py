"""GitHub's tokens, the storage relay and the SaaS registry, each against a stand-in."""

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.gaia.running import Gaia
from tests.support.stand_in import Response, stand_in
from tests.support.waiting import until
from umwelten.habitat.storage import Storage

OURS = {"shop": True, "manual": True, "wiki": True, "blog": False}
"""The installation's repositories, and whether each is private."""


def github(key):
    def answer(request):
        if request.path.startswith("/repos/"):
            return Response({"private": OURS[request.path.rpartition("/")[2]]})
        claims = jwt.decode(request.headers["authorization"].split()[1], key.public_key(), ["RS256"])
        assert (claims["iss"], claims["exp"] - claims["iat"] <= 600) == ("12", True)
        if request.path == "/app/installations/34":
            return Response({"account": {"login": "Example"}})
        assert request.path == "/app/installations/34/access_tokens"
        if set(request.json.get("repositories", ())) - OURS.keys():
            return Response({"message": "A repository is not accessible to the installation"}, 422)
        return Response({"token": f"ghs_{len(request.data)}_0123456789", "expires_at": "2030-01-01T00:00:00Z"}, 201)

    return answer


def test_a_habitat_gets_github_and_storage_tokens_for_its_own_scope_alone(bare):
    key, pem = rsa.generate_private_key(65537, 2048), bare.home / "app.pem"
    pem.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    relayed = {"accessToken": "drive-0123456789", "expiresAt": "2099-01-01T00:00:00Z", "folderId": "f1"}
    drives = {"shop": Response(relayed | {"scopes": {"read": True, "write": True}}), "blog": Response(status=409)}
    with stand_in(github(key)) as (hub, minted), stand_in(lambda it: drives[it.json["habitatId"]]) as (saas, relays):
        app = {"GITHUB_APP_ID": "12", "GITHUB_APP_INSTALLATION_ID": "34", "GITHUB_APP_PRIVATE_KEY_FILE": str(pem)}
        storage = {"HABITATS_STORAGE_TOKEN_URL": saas, "HABITATS_STORAGE_TOKEN_KEY": "relay-key"}
        gaia = Gaia(bare, env=app | storage | {"GITHUB_API_URL": hub})
        mounts = ["git@github.com:example/manual.git", "stranger/library", "https://git.example.com/example/wiki"]
        gaia.create("shop", gitUrl="https://github.com/example/shop.git", mounts=mounts, storage={})
        gaia.create("blog", gitUrl="example/blog", github={"read": "org", "write": ["gone"]}, storage={})
        gaia.create("plain")
        shop, blog, plain = (gaia.client(gaia.key_of(each)) for each in ("shop", "blog", "plain"))

        def token(caller, kind):
            return caller.post("/github/token", json={"kind": kind})

        assert token(shop, "read").json()["repositories"] == ["manual", "shop"]
        asked = len(minted)
        assert (token(shop, "read").json()["kind"], len(minted)) == ("read", asked)
        assert minted[-1].json["permissions"] == {"contents": "read"}
        assert token(shop, "write").status_code == 403
        gaia.api("PUT", "habitats/shop", {"github": {"write": ["shop"]}})
        assert token(shop, "write").json()["repositories"] == ["shop"]
        assert minted[-1].json["permissions"] == dict.fromkeys(("contents", "issues", "pull_requests"), "write")
        assert "is public" in token(blog, "read").json()["error"]
        callers = (blog, plain, gaia.operator, gaia.stranger)
        assert [token(each, "write").status_code for each in callers] == [502, 403, 401, 401]

        for _ in range(2):
            grant = Storage().grant({"GAIA_URL": gaia.url, "HABITAT_API_KEY": shop.token})
        assert (grant.token, grant.folder_id, grant.may_read, grant.may_write) == (
            "drive-0123456789",
            "f1",
            True,
            False,
        )
        assert [each.headers["authorization"] for each in relays] == ["Bearer relay-key"]
        assert [each.post("/storage/token").status_code for each in callers] == [409, 403, 401, 401]

    gaia.restart({"GAIA_MAX_AWAKE": "1"})
    assert [shop.post(path, json={}).status_code for path in ("/github/token", "/storage/token")] == [501, 501]


@pytest.mark.full
def test_an_announcement_outlasts_an_outage_and_a_crash_and_has_no_key_unless_asked_to(bare):
    status = [503]
    with stand_in(lambda _: Response({"created": True, "agentKey": "k1"}, status[0])) as (url, received):
        env = {"HABITATS_SAAS_REGISTRY_URL": url, "HABITATS_SAAS_REGISTRY_SECRET": "registry-secret"}
        env |= {"HABITATS_SAAS_REGISTRY_WORKSPACE": "farm"}
        gaia = Gaia(bare, env=env)
        gaia.create("nameless")
        gaia.create("shop", name="Shop", hostname="Shop.example.com")
        assert "answered 503" in until(lambda: gaia.show("shop").get("announcement"))["error"]

        gaia.process.crash()
        status[0] = 200
        gaia.restart()

        until(lambda: gaia.show("shop")["announcement"]["agentKey"])
        body = {"habitatId": "shop", "endpoint": "https://shop.example.com", "name": "Shop", "workspaceSlug": "farm"}
        assert [each.json for each in received] == [body] * len(received)
        assert received[-1].headers["authorization"] == "Bearer registry-secret"
        gaia.api("PUT", "habitats/shop", {"name": "Store"})
        until(lambda: received[-1].json["name"] == "Store")
        assert gaia.use("register_in_saas") == {"nameless": "skipped, as it has no hostname", "shop": "announced"}

        # The registry may lose what it was told, so it is told again from time to time.
        gaia.restart(env | {"GAIA_ANNOUNCE_SHARED_KEY": "on", "GAIA_ANNOUNCE_MINUTES": "0.005"})
        until(lambda: [each.json.get("token") for each in received[-3:]] == [gaia.key_of("shop")] * 3)
