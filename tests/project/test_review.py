"""`umwelten review` on a small repository."""

import json

import pytest
from typer.testing import CliRunner

from tests.support.habitats import put, repository
from umwelten.cli.review import commands
from umwelten.infra.errors import UmweltenError

SHOP = {
    ".gitignore": "secret.md\n",
    "secret.md": "[Not in git](nowhere.md)",
    "README.md": "# Shop\n\n[Guide](<docs/a guide.md#the-cart-1>), [web](https://example.com), `[code](no.md)`\n",
    "docs/a guide.md": "\ufeff# The `Cart`\r\n\r\n## The Cart\r\n\r\n[Back][home]\r\n\r\n[home]: ../README.md\r\n",
    "docs/decisions/0001-carts.md": "# Carts | *first*\n\n**Status:** Proposed\n",
    "examples/README.md": "| Example | Class |\n| --- | --- |\n| [buy](buy.py) | canonical |\n| [d](data) | fixture |",
    "docs/more.md": "<a id='Own'></a>[The review](../reports/review.md), [bugs](../../../issues), [up](#own)",
    "examples/buy.py": "",
    "examples/data/items.csv": "",
    "src/shop/__init__.py": "from .carts.cart import Cart\n\n__all__ = ['Cart']\n",
    "src/shop/carts/cart.py": """
        import json
        import yaml
        from shop.prices.sums import Priced

        class Cart(Priced):
            def add(self, item, *, count=1): ...
            def _hidden(self): ...
    """,
    "src/shop/prices/sums.py": "class Priced:\n    total: int\n",
}


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", SHOP)


def review(folder, *flags):
    return CliRunner().invoke(commands, [str(folder), *flags], catch_exceptions=False)


def written(folder):
    return {file.name: file.read_text() for file in (folder / "reports").iterdir()}


def test_the_inventory_has_each_section_and_is_the_same_wherever_the_tree_is(shop, tmp_path):
    elsewhere = put(tmp_path / "elsewhere", {name: text for name, text in SHOP.items() if name != "secret.md"})

    assert (review(shop).exit_code, review(elsewhere).exit_code) == (0, 0)

    found = json.loads(written(shop)["review.json"])["inventory"]
    assert found["packages"]["shop.carts"] == {
        "modules": 1,
        "lines": 8,
        "imports": ["shop.prices"],
        "libraries": ["yaml"],
    }
    members = ["", ".add", ".add(count)", ".add(item)", ".total"]
    assert found["public_names"] == [f"shop.Cart{member}" for member in members]
    assert found["examples"] == {"examples/buy.py": "canonical", "examples/data/items.csv": "fixture"}
    assert found["links"]["docs/a guide.md"] == ["../README.md"]
    assert found["decisions"] == {"docs/decisions/0001-carts.md": {"title": "Carts | first", "status": "proposed"}}
    assert "| Carts \\| first | proposed |" in written(shop)["review.md"]
    assert written(shop) == written(elsewhere)


def test_changes_are_named_and_a_second_run_keeps_them(shop):
    review(shop)
    put(shop, {"docs/decisions/0001-carts.md": "# Carts\n", "src/shop/prices/tax.py": "import attrs\n"})

    changes = json.loads(review(shop, "--json").stdout)["changes"]
    after = written(shop)
    review(shop)

    assert {"section": "imports", "kind": "added", "name": "shop.prices → attrs"} in changes
    assert "0001-carts.md: proposed → accepted" in after["review.md"]
    assert written(shop) == after


def test_a_removed_public_name_fails_every_run_until_it_is_accepted(shop):
    review(shop)
    before, cart = written(shop), shop / "src/shop/carts/cart.py"
    cart.write_text(cart.read_text().replace("count", "times"))

    for flags in ([], [], ["--check"]):
        result = review(shop, *flags)
        assert (result.exit_code, written(shop)) == (1, before)
        assert "The public name shop.Cart.add(count) is gone" in result.stderr

    assert (review(shop, "--accept-removals").exit_code, review(shop, "--check").exit_code) == (0, 0)


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"a.md": "[a](secret.md)"}, "a.md links to secret.md, which is not in the repository"),
        ({"a.md": "![a](../outside.png)"}, "a.md links to ../outside.png, which is not in the repository"),
        ({"a.md": "[a](README.md#till)"}, "a.md links to README.md#till, which has no such heading"),
        ({"a/__init__.py": "import b", "b/__init__.py": "import a"}, "Packages import each other: "),
        ({"examples/sell.py": ""}, "examples/sell.py has no class in examples/README.md"),
        ({"src/shop/prices/tax.py": "from ..carts import cart"}, "Packages import each other: shop."),
    ],
)
def test_a_check_fails_with_the_cause_and_writes_nothing(shop, files, problem):
    result = review(put(shop, files), "--check")

    assert (result.exit_code, (shop / "reports").exists()) == (1, False)
    assert problem in result.stderr


@pytest.mark.parametrize("name", ["reports/review.json", "reports/review.md", "src/shop/half.py", "pyproject.toml"])
def test_a_file_that_cannot_be_read_is_named_and_left_alone(shop, name):
    with pytest.raises(UmweltenError, match=name):
        review(put(shop, {name: "{ half"}))

    assert (shop / name).read_text() == "{ half"


def test_from_a_subfolder_it_reviews_the_whole_repository_with_names_that_are_added_or_taken_in(shop, monkeypatch):
    top = "from . import more\n__all__ = more.__all__ + ['z']\n__all__.append('y')\n"
    monkeypatch.chdir(put(shop, {"src/shop/__init__.py": top, "src/shop/more.py": "__all__ = ['x']"}) / "docs")

    found = json.loads(CliRunner().invoke(commands, ["--json"]).stdout)["inventory"]

    assert found["public_names"] == ["shop.more.x", "shop.x", "shop.y", "shop.z"]
