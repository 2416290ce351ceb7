"""Connects to a broker again whenever the connection is lost."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

import tenacity

from stream_connectors.mqtt.broker import Broker, BrokerLost, BrokerRefused

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 2.0
_REMINDER_SECONDS = 60.0
_backoff = tenacity.wait_random_exponential(multiplier=0.05, min=0.025, max=_LONGEST_WAIT_SECONDS)


class Reconnector:
    def __init__(self, broker: Broker, stopping: asyncio.Event) -> None:
        self._broker, self._stopping = broker, stopping
        self._let_in_at: float | None = None  # in the present attempt
        self._ever_let_in = False
        self._warning, self._warned_at = "", 0.0

    async def keep_running(self, connect: Callable[[], Awaitable[object]]) -> None:
        """Calls `connect` until it returns or `stopping` is set. Raises what only a person can mend."""

        async def attempt() -> None:  # tenacity awaits only what is plainly a coroutine function
            await connect()

        await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(self._may_pass),
            stop=lambda _: self._stopping.is_set(),
            wait=self._wait,
            before_sleep=self._warn,
            retry_error_callback=lambda _: None,
        )(attempt)

    def let_in(self) -> None:
        """`connect` calls this when the broker has accepted it."""
        self._let_in_at, self._ever_let_in, self._warning = time.monotonic(), True, ""

    def _may_pass(self, error: BaseException) -> bool:
        # A broker that once let us in may be shutting us out only while it is being reconfigured.
        shut_out = isinstance(error, BrokerRefused) and self._ever_let_in and self._let_in_at is None
        return shut_out or isinstance(error, BrokerLost)

    def _wait(self, attempts: tenacity.RetryCallState) -> float:
        let_in_at, self._let_in_at = self._let_in_at, None
        if let_in_at and time.monotonic() - let_in_at > _LONGEST_WAIT_SECONDS:
            attempts.attempt_number = 1  # a connection that lasted starts the back-off again
        return _backoff(attempts)

    def _warn(self, attempts: tenacity.RetryCallState) -> None:
        assert attempts.outcome
        warning, now = str(attempts.outcome.exception()), time.monotonic()
        if warning != self._warning or now - self._warned_at > _REMINDER_SECONDS:
            log.warning("no connection to %s: %s; trying again", self._broker, warning)
            self._warning, self._warned_at = warning, now
