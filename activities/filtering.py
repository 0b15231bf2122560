"""The filter on every activity's failure. An exception's text may quote a prompt, so Temporal gets only its kind."""

import asyncio
from collections.abc import Callable
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

Translate = Callable[[BaseException], ApplicationError]


class FailureFilter(Interceptor):
    def __init__(self, translate: Translate) -> None:
        """`translate` also gets the CancelledError of a worker that is shutting down."""
        self._translate = translate

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Filtered(next, self._translate)


class _Filtered(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, translate: Translate) -> None:
        super().__init__(next)
        self._translate = translate

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        try:
            return await super().execute_activity(input)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and not activity.is_worker_shutdown():
                raise
            failure = self._translate(error)
        raise failure  # outside the handler, so that the original is not attached to it
