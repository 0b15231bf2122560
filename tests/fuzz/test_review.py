"""The pages, modules and settings of a repository that is reviewed."""

from pathlib import PurePosixPath

from hypothesis import example, given

from tests.fuzz.spoiling import ODD_PIECES, or_a_clear_error, spoilt_text
from umwelten.review.packages import packages_of
from umwelten.review.pages import Pages
from umwelten.review.surface import public_names
from umwelten.review.tree import modules_of

PAGE = "# Tea\n\nStatus: done\n\n| File | Class |\n|---|---|\n| [a](a.py) | fixture |\n\n[b](../b.md#c%20d) [e](#tea)\n"
MODULE = 'from . import a as b\n__all__ = ["Cart"]\nclass Cart(b):\n    def add(self, item): self.x = 1\n'
PROJECT = '[tool.setuptools]\npackage-dir = { shop = "shop" }\n'


@given(spoilt_text(PAGE, (*ODD_PIECES[:-1], "%00", "%ff", "//[", "../" * 9)))
def test_a_spoilt_page_does_not_hide_a_broken_link_above_it(folder, text):
    files = [PurePosixPath("examples/README.md"), PurePosixPath("adr/1.md")]
    for file in files:
        (folder / file.parent).mkdir(exist_ok=True)
        (folder / file).write_text(f"[Gone](gone.md)\n\n{text}")

    pages = Pages(folder, files)

    assert "adr/1.md links to gone.md, which is not in the repository" in list(pages.broken_links())
    assert (pages.examples(), list(pages.decisions())) == ({}, ["adr/1.md"])


def names_in(folder, module, project):
    (folder / "shop").mkdir(exist_ok=True)
    (folder / "shop/__init__.py").write_text(module)
    (folder / "pyproject.toml").write_text(project)
    modules = modules_of(folder, [PurePosixPath("shop/__init__.py")])
    assert packages_of(modules).keys() == modules.keys()
    return public_names(modules)


@given(spoilt_text(MODULE))
@example("x = " + "1 + " * 20_000 + "1")
@example("x = " + "-" * 10_000 + "1")
def test_a_module_is_read_or_its_fault_is_named(folder, text):
    with or_a_clear_error("__init__.py"):
        assert all(name.startswith("shop.") for name in names_in(folder, text, PROJECT))


@given(spoilt_text(PROJECT))
@example("tool = 1")
@example("[tool.setuptools]\npackage-dir = { shop = 1 }")
@example("a = " + "[" * 3000)
def test_a_projects_settings_are_read_or_their_fault_is_named(folder, text):
    with or_a_clear_error("pyproject.toml"):
        assert len(names_in(folder, MODULE, text)) in (0, 3)
