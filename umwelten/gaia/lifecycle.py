"""The steps of a habitat's Lifecycle workflow. Nothing else starts or stops a container.

    dormant → queued → starting → provisioning → awake → draining → stopping → dormant

The store says which step is next. A step looks at Docker before it acts, so it can be cut off and taken again.
"""

import contextlib
import logging
import re
import threading
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from umwelten.core.steward import END, WAIT, Move
from umwelten.core.store import jobs
from umwelten.gaia import asks
from umwelten.gaia.child import Children
from umwelten.gaia.containers import Containers
from umwelten.gaia.docker_engine import SHOWN_LINES
from umwelten.gaia.grounds import Grounds
from umwelten.gaia.member import PROBLEMS, RETRIED, UP, Member
from umwelten.gaia.problems import Problem
from umwelten.gaia.registry import keep_volume
from umwelten.gaia.transfer import write_export
from umwelten.gaia.watch import QUIET_SECONDS, Watch
from umwelten.habitat import provision
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import UmweltenError
from umwelten.infra.masking import masked

log = logging.getLogger(__name__)

MOST_CRASHES = 6
HEALTHY_SECONDS = 60
LONGEST_PAUSE_SECONDS = 30
# For so long an ask waits for Docker, and after so long a schedule tries a habitat again that could not start.
PATIENCE_SECONDS = 600
_READY_LOOK_SECONDS, _CONTAINER_LOOK_SECONDS = 0.05, 1
_PROVISIONING_FAILED = re.compile(rf"^{provision.FAILED} \((clone|install)-failed\): (.*)", re.MULTILINE)


class Lifecycles:
    def __init__(self, grounds: Grounds) -> None:
        self._grounds, self._registry = grounds, grounds.registry
        self.children, self._containers = Children(grounds), Containers(grounds)
        self._watch = Watch(grounds, self.children)
        self._looked_at: dict[str, float] = {}
        self._deadlines: dict[str, float] = {}
        self._steps: dict[str, Callable[[Member], float | None]] = {
            "wake": self._wake,
            "start": self._containers.start,
            "get ready": self._get_ready,
            "deliver": self._watch.deliver,
            "watch": self._watch.watch,
            "drain": self._drain,
            "stop": self._stop,
            "export": self._export,
            "remove": self._remove,
        }

    def take(self, job_id: str, step: str) -> Move:
        """Go on with that step for as long as it is the next. This blocks."""
        habitat_id = next((each.id for each in self._registry.members.values() if each.job_id == job_id), "")
        with self._registry.listening(habitat_id, (heard := threading.Event()).set):
            while (member := self._registry.members.get(habitat_id)) and member.job_id == job_id:
                heard.clear()
                if (move := self._next(member := self._registry.members[habitat_id])).step != step:
                    return move
                heard.wait(self._attempt(member, step) or 0)
                if self._grounds.closing.is_set():
                    return move
        return Move(END)

    def _next(self, member: Member) -> Move:
        state, now = member.state, time.time()
        if state in PROBLEMS and member.order in ("stop", "remove", "purge") and member.retry_at > now:
            return Move(WAIT, member.retry_at - now)
        if member.is_leaving:
            return Move("remove")
        if state == "stopping" or member.order in ("stop", "restart"):
            return Move("stop")
        if member.export_to and not member.launched:
            return Move("export")
        if state in ("starting", "provisioning"):
            return Move("get ready" if member.launched else "start")
        if state == "draining":
            return Move("drain")
        if state == "awake":
            with self._grounds.database.transaction("read") as tx:
                return Move("deliver" if asks.count_undelivered(tx, member.id) else "watch")
        due = member.retry_at if state in RETRIED else member.wake_at
        if due is None or state in ("stopped", "queued"):
            return Move(WAIT)
        due = due if state in ("dormant", *RETRIED) else max(due, member.changed_at + PATIENCE_SECONDS)
        return Move("wake") if due <= now else Move(WAIT, due - now)

    def _attempt(self, member: Member, step: str) -> float | None:
        try:
            if member.launched:
                self._grounds.site.gaia_url()  # after a restart, a habitat that has stayed awake needs to reach us
            return self._steps[step](member)
        except DatabaseError:
            raise
        except Problem as problem:
            self._fail(member, problem)
        except UmweltenError as error:
            self._fail(member, Problem("failed", str(error)))
        except Exception as error:
            log.exception("The step %s of %s broke", step, member.id)
            self._fail(member, Problem("failed", f"Its step {step} broke ({type(error).__name__}); see Gaia's log"))
        return None

    def _wake(self, member: Member) -> None:
        with self._registry.editing() as edit:
            if edit[member.id].state == member.state:
                edit.set(
                    member.id, state="queued", queued_at=member.queued_at if member.state in RETRIED else time.time()
                )

    def _get_ready(self, member: Member) -> float | None:
        # Many that start at once share the processor, and looking at each as often would only slow them.
        starting = sum(each.state in ("starting", "provisioning") for each in self._registry.members.values())
        now, pause = time.monotonic(), _READY_LOOK_SECONDS * starting
        if self.children.get(member, "/ready"):
            self._note_ready(member)
            return None
        if now - self._looked_at.setdefault(member.id, now) < _CONTAINER_LOOK_SECONDS + pause * 4:
            return pause
        self._looked_at[member.id] = now
        container = self._grounds.site.container_of(member.id)
        text = self._grounds.engine.logs(container, SHOWN_LINES) if container else ""
        if not (container and container.is_running):
            if failed := _PROVISIONING_FAILED.search(text):
                raise Problem("clone-failed" if failed[1] == "clone" else "install-failed", failed[2], text)
            raise self._grounds.engine.ending_of(container)
        # Each command of that has its own limit.
        is_provisioning = provision.BEGUN in text.rpartition(provision.DONE)[2]
        self._registry.set(member.id, state="provisioning" if is_provisioning else "starting")
        if is_provisioning or member.id not in self._deadlines:
            self._deadlines[member.id] = now + self._grounds.options.start_seconds
        if now > self._deadlines[member.id]:
            raise Problem("crashed", f"It was not ready after {self._grounds.options.start_seconds:g} s", text)
        return pause

    def _note_ready(self, member: Member) -> None:
        self._forget(member)
        card = self.children.get(member, "/.well-known/agent-card.json") or member.card
        now = self._grounds.capacity.expected[member.id] = time.time()
        with self._registry.editing() as edit:
            asks.forget_open(edit.tx, member.id)
            bundled = sorted({*member.bundled, *member.seeded_bundles} & {*member.entry.repositories()})
            planted = {"bundled": bundled, "refreshed": member.seeded_refresh, "is_copy": False, "card": card}
            edit.set(member.id, **planted, state="awake", error=None, log="", ready_at=now, last_activity_at=now)
            edit.set(member.id, order=None if edit[member.id].order == "wake" else edit[member.id].order)
            edit.nudge(self._grounds.announcing_job)

    def _drain(self, member: Member) -> None:
        """If it does not agree, it stays."""
        quiet = 0 if member.is_stale or member.export_to else QUIET_SECONDS
        if self._ask_to_sleep(member, {"idleSeconds": quiet}):
            self._stop(self._registry.set(member.id, state="stopping"), has_agreed=True)
            return
        container = self._grounds.site.container_of(member.id)
        has_agreed_before = container is None or (not container.is_running and container.exit_code == 0)
        self._watch.forget(member.id)
        with self._registry.editing() as edit:
            is_moot = edit[member.id].order == "wake" and not has_agreed_before
            edit.set(member.id, order=None if is_moot else edit[member.id].order)
            edit.set(member.id, state="stopping" if has_agreed_before else "awake")
        self._grounds.closing.wait(0 if has_agreed_before else QUIET_SECONDS)

    def _ask_to_sleep(self, member: Member, terms: dict[str, Any]) -> bool:
        status, reply = self.children.call(member, "/api/sleep", terms)
        if status == 200:
            # The habitat runs other people's code, so its answer may be anything.
            with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError), self._registry.editing() as edit:
                asks.keep_copies(edit.tx, member.id, reply["tasks"])
                edit.set(member.id, wake_at=reply["wakeAt"] and datetime.fromisoformat(reply["wakeAt"]).timestamp())
        return status == 200

    def _stop(self, member: Member, *, has_agreed: bool = False) -> None:
        if member.has_container:
            was_ready = member.state in ("awake", "draining")
            self._registry.set(member.id, state="stopping" if member.state in UP else member.state)
            has_agreed = has_agreed or (was_ready and self._ask_to_sleep(member, {"force": True}))
            self._containers.retire(member, is_leaving_by_itself=has_agreed)
        elif member.inherits:
            self._containers.take_over(member)
        idle_since = (seen := self._grounds.capacity.sightings.get(member.id)) and seen.idle_since
        self._forget(member)
        with self._registry.editing() as edit:
            now = edit[member.id]
            is_wanted = now.order in ("wake", "restart") or asks.count_undelivered(edit.tx, member.id)
            state = "stopped" if now.order == "stop" else "queued" if is_wanted else "dormant"
            down: dict[str, Any] = {
                "launched": None,
                "given": [],
                "is_stale": False,
                "failures": 0,
                "error": None,
                "log": "",
            }
            edit.set(member.id, **down, state=state, queued_at=time.time(), order=now.order if now.is_leaving else None)
            edit.set(member.id, last_activity_at=max(idle_since or 0, now.last_activity_at or 0) or None)

    def _export(self, member: Member) -> None:
        target, image, error = Path(str(member.export_to)), member.entry.image or self._grounds.options.image, None
        try:
            self._containers.retire(member := self._containers.take_over(member))
            if self._grounds.engine.volume_labels(member.volume) is None:
                if member.unpack:
                    raise Problem("failed", "It has not been started since it was imported")
                write_export(target, member.entry, ())
            else:
                self._containers.check_image(image)
                with self._containers.holding_volume(member, image) as helper:
                    write_export(target, member.entry, self._grounds.engine.api.get_archive(helper, "/data")[0])
        except (Problem, OSError) as failure:
            error = getattr(failure, "strerror", None) or str(failure)
        self._registry.set(member.id, export_to=None, export_error=error)

    def _remove(self, member: Member) -> None:
        member = self._containers.take_over(member)
        if member.has_container:
            self._containers.retire(member)
        if is_purged := self._registry.members[member.id].order == "purge":
            self._grounds.engine.remove_volume(member.volume)
        self._grounds.vaults.discard(member.id)
        self._grounds.log_file_of(member.id).unlink(missing_ok=True)
        if member.unpack:
            Path(member.unpack).unlink(missing_ok=True)
        self._forget(member)
        with self._registry.editing() as edit:
            asks.forget_all(edit.tx, member.id)
            keep_volume(edit.tx, member.id, None if is_purged else member.volume)
            jobs.close(edit.tx, member.job_id)
            del edit.members[member.id]
            for below in [each for each in edit.members.values() if each.entry.parent == member.id]:
                edit.set(below.id, entry=below.entry.model_copy(update={"parent": member.entry.parent}))

    def _fail(self, member: Member, problem: Problem) -> None:
        if problem.name != "no-docker" and self._registry.members[member.id].has_container:
            with contextlib.suppress(Problem):
                self._containers.retire(member)
        self._forget(member)
        now, was_healthy = (
            time.time(),
            member.state == "awake" and time.time() - (member.ready_at or 0) > HEALTHY_SECONDS,
        )
        failures = 1 if was_healthy else member.failures + 1
        state = "restarting" if problem.name == "crashed" and failures < MOST_CRASHES else problem.name
        cause, pause = masked(str(problem)), min(2 ** min(failures - 1, 10), LONGEST_PAUSE_SECONDS)
        if state != "no-docker" or failures == 1:
            log.warning("%s is %s: %s", member.id, state, cause)
        with self._registry.editing() as edit:
            order = edit[member.id].order
            edit.set(
                member.id, state=state, error=cause, log=masked(problem.log), failures=failures, retry_at=now + pause
            )
            edit.set(member.id, launched=None, is_stale=False, order=None if order in ("wake", "restart") else order)
            if state != "restarting" and (state != "no-docker" or failures * pause > PATIENCE_SECONDS):
                made_before = now - PATIENCE_SECONDS if state == "no-docker" else float("inf")
                asks.fail_undelivered(
                    edit.tx, member.id, f"{member.id} could not start ({state}): {cause}", made_before
                )

    def _forget(self, member: Member) -> None:
        self._watch.forget(member.id)
        self._looked_at.pop(member.id, None)
        self._deadlines.pop(member.id, None)
