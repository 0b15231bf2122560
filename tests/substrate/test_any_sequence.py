"""Any sequence of mounts, failures and unmounts leaves no effect behind."""

import asyncio
import contextlib
import random

import pytest

from umwelten.substrate import Component, Context, Entry, Loader, ServiceKey, SubstrateError, mount

KEYS = [ServiceKey(name) for name in "abcd"]


class World:
    """Does random things to one tree, without waiting for the last to finish, and keeps account of their effects."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.root = Context()
        self.contexts = [self.root]
        self.loader = Loader(self.root.child(), lambda _: self.component() if self.chance.random() < 0.8 else 1 / 0)
        self.undoers, self.running, self.live, self.faults = [], [], set(), []
        self.made = 0

    async def dawdle(self):
        for _ in range(self.chance.randint(0, 3)):
            await asyncio.sleep(0)

    def setup(self, needs=()):
        self.made += 1
        self.live.add(token := self.made)

        async def inverse():
            await self.dawdle()
            if token not in self.live or not self.live.issuperset(needs):
                self.faults.append(f"{token} was undone twice, or after a Service that it needs")
            self.live.discard(token)
            if self.chance.random() < 0.05:
                raise OSError

        return inverse

    async def slow_setup(self, needs):
        await self.dawdle()
        if self.chance.random() < 0.1:
            raise OSError
        return self.setup(needs)

    def provide(self, context, needs=()):
        context.effect(lambda: self.setup(needs))
        self.undoers.append(context.provide(self.chance.choice(KEYS), self.made))

    def component(self, depth=0):
        inject = self.chance.sample(KEYS, self.chance.choice([0, 0, 1, 1, 2]))

        async def apply(context, view, _config):
            needs = [view.get(key) for key in inject]
            actions = [
                lambda: context.effect(lambda: self.setup(needs)),
                lambda: context.effect(lambda: self.slow_setup(needs)),
                lambda: context.child().effect(lambda: self.setup(needs)),
                lambda: self.provide(context, needs),
                lambda: depth < 2 and self.undoers.append(mount(context, self.component(depth + 1)).unmount),
                lambda: self.chance.random() < 0.3 and 1 / 0,
            ]
            for _ in range(self.chance.randint(0, 4)):
                self.chance.choice(actions)()
                await self.dawdle()
            return self.setup(needs)

        return Component(apply, inject)

    def start(self, work):
        async def run():
            with contextlib.suppress(SubstrateError, ExceptionGroup, OSError):
                await work()

        self.running.append(asyncio.create_task(run()))

    def act(self):
        chance, context = self.chance, self.chance.choice(self.contexts)
        entries = [
            Entry(name, url=name, version=chance.randint(0, 1), disabled=chance.random() < 0.1)
            for name in chance.sample("wxyz", 2)
        ]
        with contextlib.suppress(SubstrateError):
            chance.choice(
                [
                    *[lambda: self.undoers.append(mount(context, self.component()).unmount)] * 3,
                    lambda: self.contexts.append(context.child()),
                    lambda: self.provide(context),
                    lambda: self.undoers.append(context.isolate(chance.choice(KEYS), chance.choice([None, "shared"]))),
                    *[lambda: self.undoers and self.start(chance.choice(self.undoers))] * 2,
                    lambda: context is not self.root and self.start(context.dispose),
                    lambda: self.start(lambda: self.loader.apply(entries)),
                    lambda: self.start(lambda: self.loader.reload("w")),
                ]
            )()


@pytest.mark.parametrize(
    "seeds", [range(300), range(300, 600), pytest.param(range(600, 10_000), marks=pytest.mark.full)], ids=str
)
async def test_nothing_is_left_behind_or_undone_out_of_order(seeds):
    made = 0
    for seed in seeds:
        world = World(seed)
        for _ in range(40):
            world.act()
            await world.dawdle()

        world.start(world.root.dispose)
        async with asyncio.timeout(10):
            await asyncio.gather(*world.running)

        services = world.root._services
        assert (world.live, world.faults, services.bindings, services.watchers) == (set(), [], {}, {}), f"seed {seed}"
        made += world.made
    assert made > 10 * len(seeds)
