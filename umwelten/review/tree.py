"""The files of a repository, and its Python modules by the names under which they install."""

import ast
import gc
import subprocess
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import read_config_text
from umwelten.infra.git import git_environment

_NOT_THE_PRODUCT = ("tests", "test", "examples", "benchmarks", "docs", "scripts")


@dataclass(frozen=True)
class Module:
    name: str
    package: str
    """The package that it is in, or is."""
    syntax: ast.Module
    lines: int

    def source_of(self, statement: ast.ImportFrom) -> str:
        parts = self.package.split(".")
        above = parts[: len(parts) - statement.level + 1] if statement.level else []
        return ".".join([*above, *filter(None, [statement.module])])


def nearest_repository() -> Path:
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def files_of(root: Path) -> list[PurePosixPath]:
    """What git has or would add. Outside git, all that is not hidden. Links to folders are not followed."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=root, env=git_environment(), capture_output=True, check=True).stdout
        names = [PurePosixPath(name) for name in listed.decode(errors="surrogateescape").split("\0") if name]
    except (OSError, subprocess.CalledProcessError):
        names = []
    return sorted({name for name in names or _walk(root, root) if (root / name).is_file()})


def _walk(root: Path, folder: Path) -> Iterator[PurePosixPath]:
    for path in folder.iterdir():
        if not path.name.startswith(".") and path.name not in ("__pycache__", "node_modules"):
            is_folder = path.is_dir() and not path.is_symlink()
            yield from _walk(root, path) if is_folder else [PurePosixPath(path.relative_to(root))]


def modules_of(root: Path, files: list[PurePosixPath]) -> dict[str, Module]:
    modules = {}
    for package, folder in _top_packages(root, files).items():
        for file in files:
            if file.suffix == ".py" and file.is_relative_to(folder):
                *inner, stem = file.relative_to(folder).with_suffix("").parts
                parent = ".".join([package, *inner])
                name, source = parent if stem == "__init__" else f"{parent}.{stem}", (root / file).read_bytes()
                try:
                    modules[name] = Module(name, parent, _parsed(source, file.name), len(source.splitlines()))
                except (SyntaxError, ValueError) as error:
                    raise ConfigError(f"{file} is not valid Python: {one_line(error)}") from None
                except (RecursionError, MemoryError):  # the latter is the parser's own stack
                    raise ConfigError(f"{file} is nested too deeply for Python") from None
    return dict(sorted(modules.items()))


def _top_packages(root: Path, files: list[PurePosixPath]) -> dict[str, PurePosixPath]:
    """Those that setuptools is told of, or else the ones at the top and in src/."""
    manifest = root / "pyproject.toml"
    try:
        project = tomllib.loads(read_config_text(manifest)) if manifest.exists() else {}
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"pyproject.toml is not valid: {error}") from None
    mapped: object = project
    for key in ("tool", "setuptools", "package-dir"):
        mapped = mapped.get(key, {}) if isinstance(mapped, dict) else None
    if not (isinstance(mapped, dict) and all(isinstance(each, str) for each in mapped.values())):
        raise ConfigError("pyproject.toml is not valid: tool.setuptools.package-dir must be a table of folders")
    folders = [file.parent for file in files if file.name == "__init__.py"]
    return {name: PurePosixPath(folder) for name, folder in mapped.items() if name} or {
        folder.name: folder
        for folder in folders
        if folder.name and str(folder.parent) in (".", "src") and folder.name not in _NOT_THE_PRODUCT
    }


def _parsed(source: bytes, name: str) -> ast.Module:
    """Python 3.11 raises SystemError if a finalizer, or a thread that gets to run during one, parses meanwhile."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(source, name)
    finally:
        if was_collecting:
            gc.enable()
