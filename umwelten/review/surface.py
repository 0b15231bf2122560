"""Public names: what each `__all__` lists, with the members of its classes and the parameters of its functions."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from umwelten.review.tree import Module

Function = ast.FunctionDef | ast.AsyncFunctionDef
# Re-exports or base classes that go deeper than this are taken to go round in a circle.
_DEEPEST = 10


def public_names(modules: Mapping[str, Module]) -> list[str]:
    surface = _Surface(modules)
    return sorted({name for module in modules.values() for name in surface.of(module)})


class _Surface:
    def __init__(self, modules: Mapping[str, Module]) -> None:
        self._modules = modules

    def of(self, module: Module) -> Iterator[str]:
        for name in self._listed(module):
            yield (path := f"{module.name}.{name}")
            for home, definition in self._definitions(module, name):
                if isinstance(definition, ast.ClassDef):
                    yield from self._members(path, home, definition)
                else:
                    yield from _parameters(path, definition)

    def _listed(self, module: Module, depth: int = 0) -> Iterator[str]:
        """The strings in each statement that sets or extends `__all__`, and the names of any other that it takes in."""
        statements = list(_unconditionally(module.syntax.body))
        imported = {
            alias.asname or alias.name: f"{module.source_of(node)}.{alias.name}"
            for node in statements
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for node in (part for each in statements if _adds_to_all(each) for part in ast.walk(each)):
            match node:
                case ast.Constant(value=str(name)):
                    yield name
                case ast.Attribute(attr="__all__", value=owner) if depth < _DEEPEST:
                    if other := self._modules.get(imported.get(named := ast.unparse(owner), named)):
                        yield from self._listed(other, depth + 1)

    def _definitions(
        self, module: Module, name: str, depth: int = 0
    ) -> Iterator[tuple[Module, ast.ClassDef | Function]]:
        for node in _unconditionally(module.syntax.body):
            if isinstance(node, ast.ClassDef | Function) and node.name == name:
                yield module, node
            elif isinstance(node, ast.ImportFrom) and (source := self._modules.get(module.source_of(node))):
                for alias in node.names:
                    if (alias.asname or alias.name) == name and depth < _DEEPEST:
                        yield from self._definitions(source, alias.name, depth + 1)

    def _members(self, path: str, module: Module, kind: ast.ClassDef, depth: int = 0) -> Iterator[str]:
        for node in _unconditionally(kind.body):
            if isinstance(node, Function) and node.name == "__init__":
                yield from _parameters(path, node)
                yield from (f"{path}.{name}" for name in _attributes_set_in(node) if not name.startswith("_"))
            elif isinstance(node, Function) and not node.name.startswith("_"):
                yield f"{path}.{node.name}"
                yield from _parameters(f"{path}.{node.name}", node)
            else:
                yield from (f"{path}.{name}" for name in _assigned(node) if not name.startswith("_"))
        for base in kind.bases if depth < _DEEPEST else ():
            named = base.value if isinstance(base, ast.Subscript) else base
            for home, definition in self._definitions(module, named.id) if isinstance(named, ast.Name) else ():
                if isinstance(definition, ast.ClassDef):
                    yield from self._members(path, home, definition, depth + 1)


def _adds_to_all(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("__all__"), "append" | "extend"))):
            return True
    return "__all__" in _assigned(node)


def _unconditionally(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield from _unconditionally([*node.body, *node.orelse]) if isinstance(node, ast.If | ast.Try) else [node]


def _assigned(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Assign):
        return [target.id for target in node.targets if isinstance(target, ast.Name)]
    if isinstance(node, ast.AnnAssign | ast.AugAssign) and isinstance(node.target, ast.Name):
        return [node.target.id]
    return []


def _attributes_set_in(function: Function) -> Iterator[str]:
    for node in ast.walk(function):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                yield node.attr


def _parameters(path: str, function: Function) -> Iterator[str]:
    for parameter in (*function.args.args, *function.args.kwonlyargs):
        if parameter.arg not in ("self", "cls") and not parameter.arg.startswith("_"):
            yield f"{path}({parameter.arg})"
