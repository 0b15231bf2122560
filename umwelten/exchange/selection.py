"""Which Offers can take a request, which of them is best, and the catalogue that buyers see."""

import difflib
import time
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from umwelten.exchange.offers import CAPABILITIES, Listed
from umwelten.exchange.prices import MILLION, Prices
from umwelten.exchange.refusals import FINAL, Refused
from umwelten.infra.json_types import Json

STALE_SECONDS = 15 * 60
MOST_NAMED = 8
TOO_LONG = "prompt-too-long"
WEIGHTS = {"price": 1.0, "throughput": 0.4, "ttft": 0.4, "batches": 0.3}


@dataclass(frozen=True)
class Needs:
    capabilities: frozenset[str] = frozenset()
    guarantees: frozenset[str] = frozenset()
    quantizations: frozenset[str] = frozenset()
    """In lower case. Any of them will do."""
    context_tokens: int = 0
    is_allowed: bool = True
    prompt_tokens: int = 0


@dataclass(frozen=True)
class Choice:
    ranked: Sequence[tuple[Listed, Prices]] = ()
    """The best first."""
    considered: Sequence[Json] = field(default=())
    """For the operator's audit."""
    capabilities: frozenset[str] = frozenset()
    """That all Offers of the model have."""

    def refusal(self, model: str, needs: Needs) -> Refused:
        """For a choice of none. It gives each reason once, so that not even the number of Suppliers shows."""
        reasons = sorted({each["reason"] for each in self.considered})
        if TOO_LONG in reasons:
            told = f"The prompt has {needs.prompt_tokens:,} tokens, which is more than the model's context length"
            return Refused(400, "context_length_exceeded", told, param="messages")
        wanted = {
            "missing-capability": needs.capabilities - self.capabilities,
            "missing-guarantee": needs.guarantees,
            "wrong-quantization": needs.quantizations,
            "insufficient-context": [f"{needs.context_tokens:,} tokens"],
        }
        named = [f"{it} (it needs {', '.join(sorted(wanted[it]))})" if it in wanted else it for it in reasons]
        told = f"No Offer of {model} can take this request: {', '.join(named) or 'nobody offers it now'}"
        is_lasting = reasons and {*reasons} <= {*wanted, "model-not-allowed"}
        considered = [{"model": model, "eligible": False, "reason": it} for it in reasons]
        return Refused(503, "no_eligible_offer", told, FINAL if is_lasting else None, considered=considered)


def unheard_of(model: str, on_offer: Sequence[str]) -> Refused:
    """Its status and code are those of any model without an Offer. The likest names come first."""
    named = difflib.get_close_matches(model, on_offer, MOST_NAMED, cutoff=0)
    more = f" and {len(on_offer) - len(named):,} more" if len(on_offer) > len(named) else ""
    told = f'There is no model "{model}"; ' + (f"on offer: {', '.join(named)}{more}" if named else "none is on offer")
    return Refused(503, "no_eligible_offer", told, FINAL, param="model", considered=[])


def obstacle_to(listed: Listed, needs: Needs, connected: Container[str]) -> str | None:
    """The first that it meets. What an Offer does not state does not meet a requirement."""
    supplier, offer, is_agent = listed.supplier, listed.offer, listed.supplier.kind == "agent"
    tests = {
        "model-not-allowed": not needs.is_allowed,
        "offer-disabled": not listed.is_enabled,
        "offer-unpriced": listed.prices is None,
        "supplier-disconnected": is_agent and supplier.id not in connected,
        "offer-stale": not is_agent and time.time() - listed.published_at > STALE_SECONDS,
        "missing-guarantee": not needs.guarantees <= listed.guarantees,
        "missing-capability": not needs.capabilities <= set(offer.capabilities),
        "wrong-quantization": needs.quantizations and (offer.quantization or "").lower() not in needs.quantizations,
        "insufficient-context": needs.context_tokens > (offer.context_tokens or 0),
        # Some runtimes would drop its beginning without a word, and the buyer would pay for all of it.
        TOO_LONG: offer.context_tokens and needs.prompt_tokens > offer.context_tokens,
    }
    return next((reason for reason, applies in tests.items() if applies), None)


def choose(offers: Sequence[Listed], needs: Needs, connected: Container[str]) -> Choice:
    considered, eligible = [], []
    for each in (each for each in offers if each.supplier.enabled):
        if (reason := obstacle_to(each, needs, connected)) or each.prices is None:
            considered.append(
                {"supplierId": each.supplier.id, "model": each.offer.model, "eligible": False, "reason": reason}
            )
        else:
            eligible.append((each, each.prices))
    figures = [_figures(*each) for each in eligible]
    scored = []
    for (each, prices), own in zip(eligible, figures, strict=True):
        terms = {name: _scaled(own[name], [it[name] for it in figures]) for name in ("price", "throughput", "ttft")}
        terms["batches"] = own["batches"] or 0
        score = round(sum(WEIGHTS[name] * value for name, value in terms.items()), 4)
        about = {"supplierId": each.supplier.id, "model": each.offer.model, "eligible": True}
        scored.append(
            (
                (-score, each.supplier.id),
                (each, prices),
                about | {"rankingPrice": _price(prices), "score": score, "terms": terms},
            )
        )
    common = frozenset(CAPABILITIES).intersection(*(each.offer.capabilities for each in offers))
    scored.sort(key=lambda each: each[0])
    return Choice([each[1] for each in scored], [*(each[2] for each in scored), *considered], common)


def catalogue(offers: Sequence[Listed], connected: Container[str]) -> list[Json]:
    """Only what can be bought now. It promises no more than every Offer of a model keeps, but for Capabilities."""
    models: dict[str, list[tuple[Listed, Prices]]] = {}
    for each in offers:
        if each.supplier.enabled and each.prices and not obstacle_to(each, Needs(), connected):
            models.setdefault(each.offer.model, []).append((each, each.prices))
    return [_entry(model, own) for model, own in models.items()]


def _entry(model: str, own: Sequence[tuple[Listed, Prices]]) -> Json:
    rates = sorted((prices.retail_completion / MILLION, prices.retail_prompt / MILLION) for _, prices in own)
    windows = [each.offer.context_tokens for each, _ in own if each.offer.context_tokens]
    return {
        "id": model,
        "object": "model",
        "created": 0,
        "owned_by": "exchange",
        "pricing": {"prompt": rates[0][1], "completion": rates[0][0]},
        "highest_pricing": {"prompt": max(prompt for _, prompt in rates), "completion": rates[-1][0]},
        "capabilities": [name for name in CAPABILITIES if any(name in each.offer.capabilities for each, _ in own)],
        "guarantees": sorted(set.intersection(*(each.guarantees for each, _ in own))),
    } | ({"context_length": min(windows)} if windows else {})


def _price(prices: Prices) -> int:
    return prices.retail_prompt + 3 * prices.retail_completion


def _figures(listed: Listed, prices: Prices) -> dict[str, float | None]:
    """More is better. None was not measured."""
    busiest = max(listed.offer.headroom or (), key=lambda sample: sample.concurrency, default=None)
    speed, wait = (busiest.tokens_per_second, busiest.ttft_ms) if busiest else (None, None)
    return {
        "price": -_price(prices),
        "throughput": speed or None,  # a sample in which every request failed has zeros
        "ttft": -wait if speed and wait is not None else None,
        "batches": int((listed.offer.headroom_meta or {}).get("saturation") == "batches"),
    }


def _scaled(value: float | None, among: Sequence[float | None]) -> float:
    known = [each for each in among if each is not None]
    return (
        0
        if value is None
        else 1
        if min(known) == max(known)
        else round((value - min(known)) / (max(known) - min(known)), 4)
    )
