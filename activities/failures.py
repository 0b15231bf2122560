"""The ways in which the activities of a Host fail, and what Temporal is told of each."""

import asyncio
import logging
from collections.abc import Mapping
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from umwelten.core.host import Host
from umwelten.core.turn.executions import Interrupted
from umwelten.core.turn.model_step import ModelFailed
from umwelten.infra.database import DatabaseError

log = logging.getLogger(__name__)


class UnknownStore(Exception):
    """The Task's store is not open in this process any more."""


class TryLater(Exception):
    """Somebody else's service did not take a delivery."""

    def __init__(self, seconds: float) -> None:
        self.delay = timedelta(seconds=seconds)


def host_of(hosts: Mapping[str, Host], store: str) -> Host:
    if store not in hosts:
        raise UnknownStore
    return hosts[store]


def for_temporal(error: BaseException) -> ApplicationError:
    if isinstance(error, asyncio.CancelledError):
        error = Interrupted()
    kind, expected = type(error).__name__, ApplicationErrorCategory.BENIGN
    if isinstance(error, ModelFailed):
        delay = None if error.retry_in_seconds is None else timedelta(seconds=error.retry_in_seconds)
        final = delay is None
        return ApplicationError(str(error), type=kind, non_retryable=final, next_retry_delay=delay, category=expected)
    if isinstance(error, TryLater):
        return ApplicationError("it was not accepted", type=kind, next_retry_delay=error.delay, category=expected)
    if isinstance(error, Interrupted | UnknownStore):
        return ApplicationError("the worker had to leave this step", type=kind, category=expected)
    if isinstance(error, DatabaseError):
        if activity.info().attempt == 1:
            log.warning("%s. The turn will go on when the store is back.", error)
        return ApplicationError("the store failed", type=kind, category=expected)
    log.error("Activity %s broke", activity.info().activity_type, exc_info=error)
    return ApplicationError("see the worker's log", type=kind, non_retryable=True)
