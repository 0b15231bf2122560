"""Contexts, Services, Components and the Loader."""

import asyncio
import re
import sys
from pathlib import Path

import pytest

import umwelten.substrate
from umwelten.substrate import Component, Context, Entry, Loader, ServiceKey, SubstrateError, mount

DB, CACHE = ServiceKey("db"), ServiceKey("cache")


def logging(log, name, *inject, fails=False, provides=None):
    async def apply(context, view, _config):
        log.append(f"+{name}")
        context.effect(lambda: lambda: log.append(f"-{name}" + "".join(f" {view.get(key)}" for key in inject)))
        if provides:
            context.provide(provides, name)
        await asyncio.sleep(0)
        if fails:
            raise ValueError(name)

    return Component(apply, inject, name)


async def test_effects_are_undone_last_first_once_and_past_failures():
    root, log = Context(), []

    async def slow():
        await asyncio.sleep(0.01)
        return lambda: log.append("slow")

    async def broken():
        raise KeyError

    early = root.effect(lambda: lambda: log.append("early"))
    root.effect(lambda: lambda: log.append("first"))
    root.effect(lambda: lambda: 1 / 0)
    root.child().effect(lambda: lambda: log.append("child"))
    root.effect(broken)
    with pytest.raises(KeyError):
        await root.settle()
    root.effect(slow)
    await asyncio.gather(early(), early())

    with pytest.raises(ExceptionGroup) as failures:
        await root.dispose()

    assert log == ["early", "slow", "child", "first"]
    assert [type(each) for each in failures.value.exceptions] == [ZeroDivisionError]
    with pytest.raises(SubstrateError, match="disposed"):
        root.effect(print)


async def test_a_component_is_active_while_its_services_exist_and_goes_before_they_do():
    root, log = Context(), []
    user = mount(root, logging(log, "user", CACHE))
    mount(root, logging(log, "cache", DB, provides=CACHE))
    assert (user.state, user.missing) == ("pending", ["cache"])

    for name in ("one", "two"):
        provider = root.child()
        provider.provide(ServiceKey("db"), name)
        provider.effect(lambda: lambda: log.append(f"closed, {root.get(DB)} on offer"))
        while not user.active:
            await asyncio.sleep(0)
        with pytest.raises(SubstrateError, match="already has a provider"):
            root.provide(DB, "second")
        await provider.dispose()

    assert log == [
        line
        for name in ("one", "two")
        for line in ("+cache", "+user", "-user cache", f"-cache {name}", "closed, None on offer")
    ]


async def test_a_failed_component_is_rolled_back_and_tried_again_when_its_service_changes():
    root, log = Context(), []
    withdraw = root.provide(DB, "one")
    fiber = mount(root, logging(log, "a", DB, fails=True))
    nosy = root.declare([], lambda _, view: view.get(DB))
    await fiber.settled()
    assert (fiber.state, type(fiber.error), log) == ("failed", ValueError, ["+a", "-a one"])
    assert "not declared" in str(nosy.error)

    await withdraw()
    root.provide(DB, "two")
    await fiber.settled()
    await fiber.unmount()

    assert (fiber.state, log[2:]) == ("disposed", ["+a", "-a two"])


async def test_an_isolated_subtree_has_no_fallback_shares_a_named_realm_and_can_come_back():
    root, log = Context(), []
    root.provide(DB, "outer")
    left, right, alone = root.child(), root.child(), root.child()
    fiber = mount(left, logging(log, "a", DB))
    await fiber.settled()

    leave = left.isolate(DB, "shared")
    right.isolate(DB, "shared")
    alone.isolate(DB)
    await fiber.settled()
    assert not fiber.active
    right.provide(DB, "inner")
    await fiber.settled()
    await leave()
    await fiber.settled()

    assert log == ["+a", "-a outer", "+a", "-a inner", "+a"]
    assert (root.get(DB), alone.get(DB)) == ("outer", None)
    with pytest.raises(SubstrateError, match="already isolated"):
        alone.isolate(DB)


@pytest.mark.parametrize("by", ["apply", "reload"])
async def test_a_replacement_that_cannot_be_imported_or_applied_leaves_the_last_good_version(by):
    root, log = Context(), []
    versions = iter(
        [
            logging(log, "one", provides=DB),
            ImportError("typo"),
            logging(log, "bad", provides=DB, fails=True),
            logging(log, "two", provides=DB),
        ]
    )

    def importer(_url):
        if isinstance(found := next(versions), Exception):
            raise found
        return found

    loader, seen = Loader(root, importer), []
    for version in range(4):
        await (
            loader.reload("a") if by == "reload" and version else loader.apply([Entry("a", url="a", version=version)])
        )
        [status] = loader.entries()
        seen.append((root.get(DB), str(status.error), status.generation))

    assert seen == [("one", "None", 1), ("one", "typo", 2), ("one", "bad", 3), ("two", "None", 4)]
    assert log == ["+one", "-one", "+bad", "-bad", "+one", "-one", "+two"]


async def test_the_loader_touches_only_what_changed():
    loader, log = Loader(Context()), []
    a, b, c = (logging(log, name) for name in "abc")

    await loader.apply([Entry("a", a), Entry("b", b, config={"n": 1}), Entry("c", c), Entry("d", url="os:sep")])
    await loader.apply([Entry("b", b, config={"n": 1}), Entry("c", c, config=2), Entry("d", url="os:sep")])
    await loader.apply([Entry("b", b, config={"n": 1}, disabled=True), Entry("d", url="os:sep")])

    assert log == ["+a", "+b", "+c", "-a", "-c", "+c", "-c", "-b"]
    assert [(each.id, each.fiber, str(each.error)) for each in loader.entries()] == [
        ("b", None, "None"),
        ("d", None, "os:sep is not a Component"),
    ]
    with pytest.raises(SubstrateError, match="no entry a"):
        await loader.reload("a")
    with pytest.raises(SubstrateError, match="Two entries"):
        await loader.apply([Entry("a", a), Entry("a", b)])


def test_it_imports_only_the_standard_library():
    files = Path(umwelten.substrate.__file__).parent.glob("*.py")
    imported = {
        name for file in files for name in re.findall(r"^\s*(?:from|import) ([\w.]+)", file.read_text(), re.MULTILINE)
    }

    assert {
        name.partition(".")[0] for name in imported if not name.startswith("umwelten.substrate")
    } <= sys.stdlib_module_names
    assert "asyncio" in imported


async def test_a_config_that_is_changed_in_place_counts_for_the_caller_and_not_for_the_component():
    loader, seen, config = Loader(Context()), [], {"n": 1}
    entries = [Entry("a", Component(lambda _, __, given: seen.append(given.pop("n"))), config=config)]

    for number in (1, 1, 2):
        config["n"] = number
        await loader.apply(entries)

    assert seen == [1, 2]
