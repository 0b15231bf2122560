"""The tools for the vaults and the catalogue. None of them gives a value."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.gaia.credentials import Credentials
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.tools.permits import permit
from umwelten.gaia.vaults import wanted_by
from umwelten.habitat.tools.secret_tools import STEERS, hide_in_transcripts
from umwelten.infra.errors import InputError
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread


def secret_tools(fleet: Fleet) -> list[AnyTool]:
    @tool(effect="idempotent")
    def set_secret(context: ToolContext, name: str, value: str, habitatId: str | None = None) -> str | Park:
        """Store a secret in the master vault, or in one habitat's own."""
        if STEERS.search(name) and (park := permit(fleet, context, f"{name} is a setting")):
            return park
        Credentials(fleet, context.user_id).set_secret(name, value, habitatId)
        hide_in_transcripts(fleet.grounds.directory, context)
        return f"{name} is stored."

    @tool(effect="read")
    def list_secrets() -> list[str]:
        """List the names in the master vault."""
        return fleet.grounds.vaults.master.names()

    @tool(effect="idempotent")
    def bind_secret(context: ToolContext, habitatId: str, secretName: str) -> Json | Park:
        """Give a habitat a secret of the master vault."""
        credentials, member = Credentials(fleet, context.user_id), fleet.registry.find(habitatId)
        park = permit(fleet, context, f"it gives {member.id} the secret {secretName}")
        return park or credentials.status_of(credentials.bind_secret(member.id, secretName))

    @tool
    async def unbind_secret(context: ToolContext, habitatId: str, secretName: str) -> str:
        """Take a secret from a habitat. If it is awake, it is restarted without it."""
        member = await in_thread(lambda: Credentials(fleet, context.user_id).unbind_secret(habitatId, secretName))
        await fleet.revoked()
        return f"{member.id} no longer has {secretName}."

    @tool(effect="read")
    def secret_status(habitatId: str | None = None) -> list[Json]:
        """Show which secrets a habitat, or each, needs, where they come from, and which are missing."""
        members = [fleet.registry.find(habitatId)] if habitatId else fleet.registry.members.values()
        return [Credentials(fleet, None).status_of(each) for each in members]

    @tool(effect="read")
    def plan_vault_migration(id: str, vaultName: str | None = None) -> Json:
        """Draft a fnox.toml that takes a habitat's secrets from a 1Password vault. It changes nothing."""
        entry = fleet.registry.find(id).entry
        if not (vault := vaultName or entry.id).isprintable() or set('"\\') & set(vault):
            raise InputError("A vault's name has no quotes or backslashes")
        lines = ["[providers.onepassword]", 'type = "1password"', f'vault = "{vault}"', "", "[secrets]"]
        lines += [f'"{name}" = {{ provider = "onepassword", value = "{name}" }}' for name in wanted_by(entry)]
        steps = [f"Make an item for each secret in the vault {vault}.", "Commit fnox.toml beside habitat.json."]
        return {
            "secrets": list(wanted_by(entry)),
            "fnoxToml": "\n".join(lines),
            "steps": [*steps, "Apply the declaration."],
        }

    hidden = replace(set_secret, _secret_parameter="value")
    return [hidden, list_secrets, bind_secret, unbind_secret, secret_status, plan_vault_migration]


def catalogue_tools(fleet: Fleet) -> list[AnyTool]:
    @tool(effect="idempotent")
    def add_credential(
        context: ToolContext,
        name: str,
        label: str,
        provider: str,
        capabilities: list[str],
        scopes: list[str] | None = None,
        dashboardUrl: str | None = None,
        sourceVaultRef: str | None = None,
    ) -> Json:
        """List in the catalogue what the master vault's secret of this name is good for, such as github:read."""
        about = {"scopes": scopes, "dashboardUrl": dashboardUrl, "sourceVaultRef": sourceVaultRef}
        credentials = Credentials(fleet, context.user_id)
        return credentials.add_credential(
            name=name, label=label, provider=provider, capabilities=capabilities, **about
        ).as_json()

    @tool(effect="read")
    def list_credentials(provider: str | None = None, capability: str | None = None) -> list[Json]:
        """List the catalogue."""
        listed = (each for each in fleet.grounds.catalogue.all() if provider in (None, each.provider))
        return [each.as_json() for each in listed if capability in (None, *each.capabilities)]

    @tool
    async def remove_credential(context: ToolContext, name: str) -> Json:
        """Take a credential out of the catalogue, and from the habitats that have it by a capability."""
        taken_from = await in_thread(lambda: Credentials(fleet, context.user_id).remove_credential(name))
        await fleet.revoked()
        return {"removed": name, "takenFrom": taken_from}

    @tool(effect="idempotent")
    def verify_credential(context: ToolContext, name: str) -> Json:
        """Check that a credential has a value, and note the time. Its provider is not asked."""
        return Credentials(fleet, context.user_id).verify_credential(name).as_json()

    @tool(effect="idempotent")
    def bind_capability(context: ToolContext, habitatId: str, capability: str, credential: str) -> list[Json] | Park:
        """Give a habitat a capability, with a credential that the catalogue lists for it."""
        if park := permit(fleet, context, f"it gives {fleet.registry.find(habitatId).id} the secret {credential}"):
            return park
        Credentials(fleet, context.user_id).bind_capability(habitatId, capability, credential)
        return list_habitat_capabilities(habitatId)

    @tool
    async def unbind_capability(context: ToolContext, habitatId: str, capability: str) -> list[Json]:
        """Take a capability from a habitat."""
        await in_thread(lambda: Credentials(fleet, context.user_id).unbind_capability(habitatId, capability))
        await fleet.revoked()
        return list_habitat_capabilities(habitatId)

    @tool(effect="read")
    def list_habitat_capabilities(habitatId: str) -> list[Json]:
        """List a habitat's capabilities."""
        return [each.model_dump() for each in fleet.registry.find(habitatId).entry.contract.capabilities]

    @tool(effect="read")
    def read_credential_audit_log(n: Annotated[int, Field(ge=1, le=1000)] = 50) -> list[Json]:
        """Read the last entries of the audit log."""
        return fleet.grounds.audit.last(n)

    return [
        *(add_credential, list_credentials, remove_credential, verify_credential),
        *(bind_capability, unbind_capability, list_habitat_capabilities, read_credential_audit_log),
    ]
