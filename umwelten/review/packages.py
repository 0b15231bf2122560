"""Packages, and what each imports. Those that lie deeper count toward the second level."""

import ast
import graphlib
import sys
from collections.abc import Iterator, Mapping

from umwelten.review.snapshot import Package
from umwelten.review.tree import Module


def packages_of(modules: Mapping[str, Module]) -> dict[str, Package]:
    tops = {name.partition(".")[0] for name in modules}
    packages: dict[str, Package] = {}
    for module in modules.values():
        own, imported = _unit(module), set(_imports(module, modules))
        package = packages.setdefault(own, Package())
        package.modules += 1
        package.lines += module.lines
        inside = {_unit(modules[name]) for name in imported if name in modules} - {own}
        outside = {name.partition(".")[0] for name in imported} - tops - sys.stdlib_module_names
        package.imports, package.libraries = sorted({*package.imports, *inside}), sorted({*package.libraries, *outside})
    return dict(sorted(packages.items()))


def cycle_among(packages: Mapping[str, Package]) -> list[str] | None:
    """What a top package imports from below itself is left out: it commonly names that, and is imported from there."""
    graph = {name: [it for it in each.imports if not it.startswith(f"{name}.")] for name, each in packages.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return None


def _unit(module: Module) -> str:
    return ".".join(module.package.split(".")[:2])


def _imports(module: Module, modules: Mapping[str, Module]) -> Iterator[str]:
    for node in ast.walk(module.syntax):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = module.source_of(node)
            yield from (name if (name := f"{source}.{alias.name}") in modules else source for alias in node.names)
