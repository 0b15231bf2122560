"""The Exchange's tables. Money is whole micro-dollars, and times are epoch seconds. A change needs a new VERSION."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
)

VERSION = 1
METADATA = MetaData()
_COUNTER = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, *kind: Any, **options: Any) -> Column[Any]:
    return Column(name, *kind, nullable=False, **options)


def _key(name: str, *kind: Any) -> Column[Any]:
    return Column(name, *(kind or [String]), primary_key=True)


FORMAT = Table("mycel_format", METADATA, _required("version", Integer))

CLIENTS = Table(
    "clients",
    METADATA,
    _key("id"),
    _required("name", String),
    _required("enabled", Boolean),
    _required("credit_limit", BigInteger),
    _required("highest_limit", BigInteger),  # what an audit holds its past to
    Column("max_concurrent", Integer),
    Column("key_hash", String, unique=True),  # for looking at its own usage
)

APPLICATIONS = Table(
    "applications",
    METADATA,
    _key("id"),
    _required("client_id", ForeignKey("clients.id")),
    _required("enabled", Boolean),
    Column("key_hash", String, unique=True),
    Column("jwks_url", String),
    _required("guarantees", JSON),
    _required("models", JSON),  # with none, any
    Column("max_concurrent", Integer),
    Column("max_concurrent_per_user", Integer),
)

SUPPLIERS = Table(
    "suppliers",
    METADATA,
    _key("id"),
    _required("kind", String),
    _required("name", String),
    _required("enabled", Boolean),
    _required("key_hash", String, unique=True),
    Column("base_url", String),
    Column("credential_env", String),
    _required("granted", JSON),
    Column("claimed", JSON(none_as_null=True)),  # those of its Guarantees that it last published, if it named any
    Column("max_concurrent", Integer),
)

OFFERS = Table(
    "offers",
    METADATA,
    _key("model"),
    _key("supplier_id", ForeignKey("suppliers.id")),
    _required("offer", JSON),
    _required("published_at", Double),
)

# What the operator has said of an Offer, apart from it so that no publishing can change that.
TERMS = Table(
    "terms",
    METADATA,
    _key("model"),
    _key("supplier_id"),
    _required("enabled", Boolean),
    Column("prices", JSON(none_as_null=True)),
)

ENTRIES = Table(
    "entries",
    METADATA,
    _key("id", _COUNTER),
    _required("transfer", String),
    _required("account", String),
    _required("amount", BigInteger),
    _required("balance", BigInteger),  # the sum of the account's entries up to this one
    _required("kind", String),
    _required("note", String),
    _required("made_at", Double),
    Index("ix_entries_account", "account", "id"),
    Index("uq_entries_transfer", "transfer", "account", unique=True),
)

REQUESTS = Table(
    "requests",
    METADATA,
    _key("id"),
    _required("client_id", String),
    _required("application_id", String),
    _required("subject", String),
    _required("payer", String),
    _required("model", String),
    _required("supplier_id", String),
    _required("prices", JSON),
    _required("prompt_tokens", BigInteger),
    _required("completion_tokens", BigInteger),
    _required("withheld_tokens", BigInteger),  # written by the Supplier, and kept from a buyer who could not pay
    Column("upstream_prompt_tokens", BigInteger),
    Column("upstream_completion_tokens", BigInteger),
    _required("charge", BigInteger),
    _required("cost", BigInteger),
    Column("outcome", String),
    _required("considered", JSON),
    _required("failures", JSON),
    _required("started_at", Double),
    Column("finished_at", Double),
    Index("ix_requests_client", "client_id", "started_at"),
    Index("ix_requests_time", "started_at"),
)

HOLDS = Table(
    "holds",
    METADATA,
    _key("request_id", ForeignKey("requests.id")),
    _required("account", String),
    _required("amount", BigInteger),
    _required("client_id", String),
    _required("application_id", String),
    _required("subject", String),
    _required("supplier_id", String),
    Column("relayed_tokens", BigInteger),  # as last noted; none until the reply has begun
    _required("owner", String),
    _required("lease_until", Double),
)

REPEATS = Table(
    "repeats",
    METADATA,
    _key("key"),
    _required("request_id", String, index=True),
    _required("body_hash", String),
    Column("reply", LargeBinary),
    _required("made_at", Double, index=True),
)

CONNECTIONS = Table(
    "connections",
    METADATA,
    _key("id", _COUNTER),
    _required("supplier_id", String),
    _required("event", String),
    Column("reason", String),
    _required("at", Double),
)
