"""What users install: the wheel, the git URL and the lock files."""

import importlib.metadata
import itertools
import re
import shutil
import site
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import umwelten
import umwelten.evaluation
import umwelten.substrate
import umwelten.testing
from tests.support.machine import ROOT
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError
from umwelten.infra.extras import EXTRAS
from umwelten.review.packages import packages_of
from umwelten.review.tree import files_of, modules_of
from umwelten.testing import Call

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# Another library loads these when it is given their name.
USED_BY_NAME = {"httptools", "lxml", "psycopg", "tzdata", "websockets"}


def call(*command, **options):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture
def repository(tmp_path):
    """A git repository of the work tree as it is now."""
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name, follow_symlinks=False)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "."],
    ):
        call("git", *command, cwd=tmp_path / "source")
    return tmp_path / "source"


@pytest.mark.parametrize("kind", ["wheel", pytest.param("git URL", marks=pytest.mark.full)])
def test_an_install_runs_a_turn_outside_the_checkout(machine, repository, kind):
    venv = machine.home / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    [packages] = venv.glob("lib/*/site-packages")
    # The dependencies are borrowed. A plain path does not bring this checkout's editable install with it.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip, offline = [venv / "bin/python", "-m", "pip"], ["--no-deps", "--no-build-isolation", "--no-index"]
    code = repository / "umwelten"
    data = [each.relative_to(repository) for each in code.rglob("*") if each.is_file()]
    assert {".js", ".tcss", ".py", ".gotmpl", ".typed"} <= {each.suffix for each in data}
    source = f"git+file://{repository}"
    if kind == "wheel":
        call(*pip, "wheel", *offline, "--wheel-dir", machine.home, repository)
        [source] = machine.home.glob("*.whl")
        names = zipfile.ZipFile(source).namelist()
        assert {name.split("/")[0].split("-")[0] for name in names} == {"umwelten"}
    call(*pip, "install", *offline, "--ignore-installed", source)
    shutil.rmtree(repository)
    machine.tool(
        "where", "import umwelten.workflows\n\ndef handler() -> str:\n    return umwelten.workflows.__file__\n"
    )
    machine.model([Call("where"), lambda request: request.results[0]])

    answer = machine.spawn(venv / "bin/umwelten", "habitat", "Where are you?").finish().out

    assert answer == f"{packages}/umwelten/workflows/__init__.py\n"
    assert [each for each in data if not (packages / each).is_file()] == []


def test_every_package_is_in_the_wheel():
    folders = PROJECT["tool"]["setuptools"]["package-dir"]
    found = {
        ".".join([name, *file.parent.relative_to(ROOT / folder).parts])
        for name, folder in folders.items()
        for file in (ROOT / folder).rglob("*.py")
    }

    assert found == set(PROJECT["tool"]["setuptools"]["packages"])


def test_the_manifest_names_just_the_libraries_that_the_source_imports():
    project, owners = PROJECT["project"], importlib.metadata.packages_distributions()
    wanted = [*project["dependencies"], *itertools.chain(*project["optional-dependencies"].values())]
    declared = {canonicalize_name(Requirement(each).name) for each in wanted} - {"umwelten"}
    imported = {name for each in packages_of(modules_of(ROOT, files_of(ROOT))).values() for name in each.libraries}
    providers = {name: {canonicalize_name(each) for each in owners[name]} for name in imported}

    assert [name for name in imported if not providers[name] & declared] == []
    assert declared.difference(*providers.values()) == USED_BY_NAME


def test_all_has_every_extra():
    extras = dict(PROJECT["project"]["optional-dependencies"])
    [everything] = extras.pop("all")

    assert Requirement(everything).extras == set(extras) == set(EXTRAS)


def test_postgresql_without_its_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)

    with pytest.raises(ConfigError, match=re.escape("pip install 'umwelten[postgres]'")):
        Database.postgresql("postgresql://127.0.0.1/none", "umwelten")


@pytest.mark.parametrize("name", ["runtime", "dev", "benchmarks"])
def test_a_lock_file_has_hashes_names_no_host_and_satisfies_the_project(name):
    text = (ROOT / "requirements" / f"{name}.txt").read_text()
    entries = text.replace("\\\n", "").splitlines()
    pinned = dict(re.match(r"([\w.-]+)==(\S+)", entry).groups() for entry in entries)

    assert "://" not in text
    assert all("--hash=sha256:" in entry for entry in entries)
    for requirement in map(Requirement, PROJECT["project"]["dependencies"]):
        assert pinned[requirement.name] in requirement.specifier


@pytest.mark.parametrize("module", [umwelten, umwelten.evaluation, umwelten.substrate, umwelten.testing])
def test_every_public_name_loads_and_is_documented(module):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))

    for name in module.__all__:
        assert getattr(module, name)
        assert re.search(rf"[`@]{name}\b", manual), f"the manual does not name {name}"
