"""What a Supplier has to offer: the models that it finds, what probes have shown of them, and their health."""

import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable

from umwelten.infra import ollama
from umwelten.infra.errors import ConfigError
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread
from umwelten.supplier import headroom
from umwelten.supplier.managed import Managed
from umwelten.supplier.probes import probe
from umwelten.supplier.runtimes import Backend, Served, runtimes_for
from umwelten.supplier.state import Finding, Folder, Options

FAILURES_TO_WITHDRAW = 3
# A model that could do nothing may only have been short of memory.
RETRY_SECONDS = 900
UNPROBED = ["chat", "streaming"]
Report = Callable[[str], None]


class Stock:
    def __init__(
        self, options: Options, folder: Folder, backend: Backend, runtime_key: str | None, report: Report
    ) -> None:
        self.options, self.backend, self._folder, self._report = options, backend, folder, report
        self.state = folder.state()
        self.state.is_connected = False
        self.served: dict[str, Served] = {}
        self._misses: Counter[str] = Counter()
        is_adapted_only = options.mode == "adapted" or ((options.runtime or options.providers) and not options.mode)
        wanted = options.serve or ([] if is_adapted_only else [it for it in ollama.installed() if self._is_wanted(it)])
        if options.mode == "managed" and not wanted:
            raise ConfigError(
                "The managed runtime has no model; name some with --serve. `supplier candidates` lists them"
            )
        if options.mode == "adapted" and options.serve:
            raise ConfigError("--serve is for the managed runtime, which --mode adapted leaves out")
        self.managed = Managed(options, folder.path, backend, wanted) if wanted else None
        is_managed_only = options.mode == "managed" or (options.serve and not (options.runtime or options.providers))
        self.runtimes = [] if is_managed_only else runtimes_for(options, runtime_key)

    async def look(self) -> None:
        """A model that is missed three times in a row is withdrawn, and all of a managed runtime that has died."""
        found = await self.backend.discover(self.runtimes)
        found = [
            *(await self.managed.served() if self.managed else ()),
            *(it for it in found if self._is_wanted(it.model)),
        ]
        here = {each.model: each for each in reversed(found)}  # of two with one name, the first
        self._misses = Counter({model: self._misses[model] + 1 for model in self.served if model not in here})
        is_dead = self.managed is not None and not self.managed.is_alive
        kept = {
            model: each
            for model, each in self.served.items()
            if self._misses[model] < FAILURES_TO_WITHDRAW and not (is_dead and each.mode == "managed")
        }
        self.served = dict(sorted((kept | here).items()))

    def due(self, *, is_idle: bool) -> list[Served]:
        """Those that are new, changed, or were probed too long ago. Headroom is sampled only while nobody is buying."""
        now, found = time.time(), []
        for each in (it for it in self.served.values() if self.options.probes and not self._misses[it.model]):
            known = self._finding_of(each)
            lasts = self.options.reprobe_hours * 3600 if known and known.capabilities else RETRY_SECONDS
            is_old = known and (now - known.probed_at > lasts or self._needs_sampling(known))
            found += [each] if known is None or (is_old and is_idle) else []
        return found

    async def examine(self, served: Served, *, afresh: bool = False) -> None:
        known, options = None if afresh else self._finding_of(served), self.options
        is_current = known and known.capabilities and time.time() - known.probed_at < options.reprobe_hours * 3600
        self._report(f"{'Sampling' if is_current else 'Probing'} {served.model} on {served.runtime.name}.")
        is_first_touch = known is None
        cold_ms = await headroom.cold_start_ms(self.backend, served) if options.headroom else None
        if known is None or not is_current:
            capabilities, failures = await probe(self.backend, served)
            known = Finding(
                fingerprint=served.fingerprint, probed_at=time.time(), capabilities=capabilities, failures=failures
            )
        if self._needs_sampling(known):
            sampled = await headroom.sample(self.backend, served, options.concurrency, cold_ms, is_first_touch)
            (known.headroom, known.headroom_meta), known.sampled_at = sampled, time.time()
        self.state.findings[served.model] = known
        self._report_if_useless(served)
        self.save()

    def report_kept_failures(self) -> None:
        """For a start that does not probe them again yet."""
        due = self.due(is_idle=True)
        for each in (it for it in self.served.values() if self.options.probes and it not in due):
            self._report_if_useless(each)

    def offers(self) -> list[Json]:
        found = []
        for each in self.served.values():
            known = self._finding_of(each)
            # Without probes a failed one is never repeated, so it must not keep the model off the market.
            if capabilities := (known and known.capabilities) or ([] if self.options.probes else UNPROBED):
                offer = {"model": each.model, "capabilities": capabilities, "servingMode": each.mode}
                measured = {"headroom": known.headroom, "headroomMeta": known.headroom_meta} if known else {}
                stated = {"contextTokens": each.context_tokens, "quantization": each.quantization, **measured}
                found.append(offer | {name: value for name, value in stated.items() if value is not None})
        return found

    def save(self) -> None:
        self._folder.save_state(self.state)

    def _report_if_useless(self, served: Served) -> None:
        if (known := self._finding_of(served)) and not known.capabilities:
            self._report(f"{served.model} is not offered: {known.failures['chat']}")

    def _finding_of(self, served: Served) -> Finding | None:
        known = self.state.findings.get(served.model)
        return known if known and known.fingerprint == served.fingerprint else None

    def _needs_sampling(self, known: Finding) -> bool:
        is_old = time.time() - known.sampled_at > headroom.RESAMPLE_SECONDS
        return self.options.headroom and "streaming" in known.capabilities and is_old

    def _is_wanted(self, model: str) -> bool:
        names = [each.removesuffix(":latest") for each in self.options.models]
        return not names or model.removesuffix(":latest") in names


@contextlib.asynccontextmanager
async def open_stock(options: Options, folder: Folder, runtime_key: str | None, report: Report) -> AsyncIterator[Stock]:
    """With the managed runtime up, and a first look taken."""
    with folder.alone():
        async with Backend() as backend:
            stock = Stock(options, folder, backend, runtime_key, report)
            try:
                if stock.managed:
                    await stock.managed.start()
                await stock.look()
                yield stock
            finally:
                if stock.managed:
                    await in_thread(stock.managed.stop)
