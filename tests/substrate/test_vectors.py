"""vectors.json, played on the Python Substrate. A step names what to `do`, and what is `seen` because of it."""

import asyncio
import json
from pathlib import Path

import pytest

from umwelten.substrate import Component, Context, Entry, Loader, ServiceKey, SubstrateError, mount

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())


class Player:
    """The twin of tests/shell/player.js."""

    def __init__(self):
        self.seen, self.modules, self.fibers, self.disposers = [], {}, {}, {}
        self.contexts = {"root": Context()}
        self.loader = Loader(self.contexts["root"], self.modules.__getitem__)

    def setup(self, step):
        def act(verb, phase):
            self.seen.append(f"{verb} {step['name']}")
            if step.get("fails") == phase:
                raise ValueError(step["name"])

        def now():
            act("do", "setup")
            return lambda: act("undo", "undo")

        async def later():
            await asyncio.sleep(0.02)
            return now()

        return later if step.get("slow") else now

    def component(self, step):
        keys = [ServiceKey(each) for each in step.get("inject", [])]

        async def apply(context, view, config):
            def words():
                return [step["name"], *map(view.get, keys), *([config] if config else [])]

            async def tell(verb):
                await asyncio.sleep(0.005 if step.get("slow") else 0)
                self.seen.append(" ".join([verb, *words()]))

            await tell("start")
            context.effect(lambda: lambda: tell("stop"))
            if "provides" in step:
                context.provide(ServiceKey(step["provides"]), step["name"])
            if "mounts" in step:
                self.fibers[step["mounts"]] = mount(context, self.component({"name": step["mounts"]}))
            if "reads" in step:
                view.get(ServiceKey(step["reads"]))
            if step.get("failsWith") in words():
                raise ValueError(step["name"])

        return Component(apply, keys)

    async def act(self, step):
        context, name, key = self.contexts[step.get("on", "root")], step.get("name"), ServiceKey(step.get("key"))
        match step["do"]:
            case "child":
                self.contexts[name] = context.child()
            case "effect":
                self.disposers[name] = context.effect(self.setup(step))
            case "provide":
                self.disposers[name] = context.provide(key, step["value"])
            case "isolate":
                self.disposers[name] = context.isolate(key, step.get("realm"))
            case "undo":
                await self.disposers[name]()
            case "get":
                self.seen.append(context.get(key) or "nothing")
            case "mount":
                self.fibers[name] = mount(context, self.component(step))
            case "unmount":
                await self.fibers[name].unmount()
            case "state":
                self.seen.append(" ".join([self.fibers[name].state, *self.fibers[name].missing]))
            case "publish":
                self.modules[step["url"]] = self.component(step)
            case "load":
                await self.loader.apply(Entry(**each) for each in step["entries"])
            case "reload":
                await self.loader.reload(name)
            case "entries":
                for each in self.loader.entries():
                    state = each.fiber.state if each.fiber else "none"
                    self.seen.append(f"{each.id} {each.generation} {state}{' error' if each.error else ''}")
            case "dispose" | "settle":
                await getattr(context, step["do"])()

    async def play(self, step):
        try:
            await self.act(step)
        except ExceptionGroup as group:
            self.seen.append(f"throws a group of {len(group.exceptions)}")
        except (SubstrateError, ValueError) as error:
            self.seen.append(f"throws {'SubstrateError' if isinstance(error, SubstrateError) else error}")
        for _ in range(3):  # one Fiber may wake an earlier one
            for fiber in list(self.fibers.values()):
                await fiber.settled()
        seen, self.seen = self.seen, []
        return seen


@pytest.mark.parametrize("name", VECTORS)
async def test_the_python_substrate_follows_the_vectors(name):
    player = Player()
    assert [await player.play(step) for step in VECTORS[name]] == [step.get("seen", []) for step in VECTORS[name]]
