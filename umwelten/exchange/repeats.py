"""Idempotency-Keys: a request that is sent again is charged once, and gets the first one's reply."""

import time

from sqlalchemy import Connection, bindparam, select

from umwelten.exchange.orders import Order
from umwelten.exchange.refusals import FINAL, LATER, Refused
from umwelten.exchange.tables import REPEATS, REQUESTS

REPLY_SECONDS = 24 * 3600
KEY_SECONDS = 30 * 24 * 3600
MOST_REPLY_BYTES = 8 * 2**20

_FIND = select(REPEATS, REQUESTS.c.outcome).join(REQUESTS, REQUESTS.c.id == REPEATS.c.request_id)
_FIND = _FIND.where(REPEATS.c.key == bindparam("wanted"))
_OF_A_REQUEST = REPEATS.c.request_id == bindparam("wanted")
_KEEP, _DROP = REPEATS.update().where(_OF_A_REQUEST), REPEATS.delete().where(_OF_A_REQUEST)


class Repeated(Exception):
    def __init__(self, request_id: str, reply: bytes) -> None:
        self.request_id, self.reply = request_id, reply


def check(tx: Connection, order: Order, request_id: str | None = None) -> None:
    """Raise whatever a request gets in place of being served, if another has had its key."""
    found = tx.execute(_FIND, {"wanted": order.repeat_key}).first()
    if found is None or found.request_id == request_id:
        return
    if found.body_hash != order.body_hash:
        raise Refused(422, "idempotency_key_reused", "This Idempotency-Key was used for another request")
    if found.outcome is None:
        raise Refused(409, "idempotency_key_in_use", "The first request with this Idempotency-Key is under way", LATER)
    if found.reply is None:
        told = f"The request {found.request_id} with this Idempotency-Key was charged, and ended as {found.outcome}"
        raise Refused(409, "idempotency_key_spent", f"{told}. Its reply is not kept; ask again with a new key", FINAL)
    raise Repeated(found.request_id, found.reply)


def claim(tx: Connection, order: Order, request_id: str) -> None:
    row = {"key": order.repeat_key, "request_id": request_id, "body_hash": order.body_hash, "made_at": time.time()}
    tx.execute(REPEATS.insert(), row)


def conclude(tx: Connection, request_id: str, reply: bytes | None, *, is_charged: bool) -> None:
    """A request that cost nothing leaves its key free for another try."""
    if not is_charged:
        tx.execute(_DROP, {"wanted": request_id})
    elif reply is not None:
        tx.execute(_KEEP, {"wanted": request_id, "reply": reply})


def forget_old(tx: Connection) -> None:
    tx.execute(REPEATS.delete().where(REPEATS.c.made_at < time.time() - KEY_SECONDS))
    old = REPEATS.update().where(REPEATS.c.made_at < time.time() - REPLY_SECONDS, REPEATS.c.reply.is_not(None))
    tx.execute(old.values(reply=None))
