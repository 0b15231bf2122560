"""Offers: what a Supplier publishes, and the prices and switches that the operator puts beside that."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator
from pydantic.alias_generators import to_camel
from sqlalchemy import Connection, bindparam, select

from umwelten.exchange import parties
from umwelten.exchange.prices import Prices
from umwelten.exchange.refusals import Refused, invalid
from umwelten.exchange.store import lock_books
from umwelten.exchange.tables import OFFERS, SUPPLIERS, TERMS
from umwelten.infra.errors import list_problems, one_line

CAPABILITIES = ("chat", "streaming", "tool-calling", "structured-output", "reasoning", "embeddings")
TIERS = ("managed", "adapted")
ANY = "*"
"""In place of a Supplier, with a tier in place of a model: the prices of Offers that have none of their own."""
MOST_OFFERS = 1000
_ABOUT_MONEY = re.compile("price|wholesale|retail|cost|charge", re.IGNORECASE)
_Figure = Annotated[float, Field(ge=0, le=1e12)]


class _Published(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True)


class Sample(_Published):
    model_config = ConfigDict(extra="allow")

    concurrency: int = Field(ge=1)
    ttft_ms: _Figure | None = None
    tokens_per_second: _Figure | None = None


class Offer(_Published):
    model: str
    capabilities: list[str]
    serving_mode: Literal["managed", "adapted"]
    headroom: list[Sample] | None = None
    headroom_meta: dict[str, JsonValue] | None = None
    context_tokens: int | None = Field(None, ge=1, le=2**31)
    quantization: str | None = None

    @field_validator("model", "quantization")
    @classmethod
    def _is_a_name(cls, text: str | None) -> str | None:
        return text if text is None else parties.checked_name("A name", text)


@dataclass(frozen=True)
class Listed:
    """An Offer with all that decides whether it can be bought."""

    supplier: parties.Party
    offer: Offer
    published_at: float
    is_enabled: bool
    prices: Prices | None

    @property
    def guarantees(self) -> set[str]:
        granted, claimed = set(self.supplier.granted), self.supplier.claimed
        return granted if claimed is None else granted & set(claimed)


_ON_TERMS = (TERMS.c.model == OFFERS.c.model) & (TERMS.c.supplier_id == OFFERS.c.supplier_id)
_ALL = select(SUPPLIERS, OFFERS.c.offer, OFFERS.c.published_at, TERMS.c.enabled.label("is_on"), TERMS.c.prices)
_ALL = _ALL.select_from(OFFERS.join(SUPPLIERS).outerjoin(TERMS, _ON_TERMS)).order_by(OFFERS.c.model, SUPPLIERS.c.id)
_OF_A_MODEL = _ALL.where(OFFERS.c.model == bindparam("wanted"))
_OF_TIERS = select(TERMS).where(TERMS.c.supplier_id == ANY, TERMS.c.model.in_(TIERS))


def listed(tx: Connection, model: str | None = None) -> list[Listed]:
    rows = (tx.execute(_ALL) if model is None else tx.execute(_OF_A_MODEL, {"wanted": model})).all()
    usual: dict[str, Prices | None] = dict.fromkeys(TIERS, Prices())
    for tier in tx.execute(_OF_TIERS) if any(row.prices is None for row in rows) else ():
        usual[tier.model] = Prices(**tier.prices) if tier.prices else None
    found = ((row, Offer.model_validate(row.offer)) for row in rows)
    return [
        Listed(
            row,
            it,
            row.published_at,
            row.is_on is not False,
            Prices(**row.prices) if row.prices else usual[it.serving_mode],
        )
        for row, it in found
    ]


def is_known(tx: Connection, model: str) -> bool:
    """Of a model that has no Offer now: it has had one, or the operator has set terms for one."""
    terms = select(TERMS).where(TERMS.c.model == model, TERMS.c.supplier_id != ANY)
    return tx.execute(terms.limit(1)).first() is not None


def publish(tx: Connection, supplier_id: str, given: object) -> dict[str, Any]:
    """Replace all of a Supplier's Offers, or none of them."""
    lock_books(tx)
    supplier = parties.get(tx, SUPPLIERS, supplier_id)
    if not supplier.enabled:
        raise Refused(403, "supplier_disabled", "The operator has disabled this Supplier")
    if not (isinstance(given, dict) and isinstance(offers := given.get("offers"), list) and len(offers) <= MOST_OFFERS):
        raise invalid(f"The body needs `offers`, a list of at most {MOST_OFFERS:,}", "offers")
    if named := next(filter(_ABOUT_MONEY.search, _keys_in(given)), None):
        raise Refused(400, "price_not_accepted", f"Only the operator sets prices, so {one_line(named, 60)} is refused")
    claimed = given.get("guarantees")
    if claimed is not None and not (isinstance(claimed, list) and all(map(parties.is_a_name, claimed))):
        raise invalid("`guarantees` must be a list of names", "guarantees")
    if unfounded := [each for each in claimed or () if each not in supplier.granted]:
        raise Refused(
            403, "guarantee_not_granted", f"The operator has not granted {one_line(', '.join(unfounded), 200)}"
        )
    checked = {each.model: each for each in map(_checked, offers)}
    if len(checked) < len(offers):
        raise Refused(400, "invalid_offer", "A model is offered twice")
    # Terms outlast an Offer, so by them a model whose Supplier is away is told from a mistyped one.
    without_terms = select(OFFERS.c.model).outerjoin(TERMS, _ON_TERMS).where(TERMS.c.model.is_(None))
    for withdrawn in {*tx.scalars(without_terms.where(OFFERS.c.supplier_id == supplier_id))} - {*checked}:
        tx.execute(TERMS.insert().values(model=withdrawn, supplier_id=supplier_id, enabled=True))
    tx.execute(OFFERS.delete().where(OFFERS.c.supplier_id == supplier_id))
    for model, offer in checked.items():
        row = {"offer": offer.model_dump(exclude_none=True), "published_at": time.time()}
        tx.execute(OFFERS.insert().values(model=model, supplier_id=supplier_id, **row))
    parties.change(tx, SUPPLIERS, supplier_id, claimed=claimed)
    return {
        "supplierId": supplier_id,
        "offers": len(checked),
        "guarantees": supplier.granted if claimed is None else claimed,
    }


def set_terms(tx: Connection, supplier_id: str, model: str, **values: Any) -> bool:
    """True if there is such an Offer now. They hold for one that comes later too."""
    lock_books(tx)
    if supplier_id != ANY:
        parties.get(tx, SUPPLIERS, supplier_id)
    key = {"supplier_id": supplier_id, "model": parties.checked_name("A model", model)}
    values |= {"prices": asdict(values["prices"])} if values.get("prices") else {}
    if not tx.execute(TERMS.update().filter_by(**key).values(values)).rowcount:
        tx.execute(TERMS.insert().values(key | {"enabled": True} | values))
    return tx.execute(OFFERS.select().filter_by(**key)).first() is not None


def check_capabilities(names: Iterable[str]) -> None:
    if unknown := [each for each in names if each not in CAPABILITIES]:
        told = f'There is no Capability "{one_line(unknown[0], 60)}"; there are {", ".join(CAPABILITIES)}'
        raise Refused(400, "unknown_capability", told)


def _checked(given: object) -> Offer:
    try:
        offer = Offer.model_validate(given)
    except ValidationError as error:
        raise Refused(400, "invalid_offer", f"An Offer is not valid: {one_line(list_problems(error), 300)}") from None
    check_capabilities(offer.capabilities)
    return offer


def _keys_in(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            yield from each
        waiting += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
