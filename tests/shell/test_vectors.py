"""The browser's Substrate behaves as the Python one does."""

from pathlib import Path

from tests.substrate.test_vectors import VECTORS


def test_the_browser_substrate_follows_the_vectors(tab):
    player = Path(__file__).with_name("player.js").read_text()
    played = {name: tab.page.evaluate(player, steps) for name, steps in VECTORS.items()}
    assert played == {name: [step.get("seen", []) for step in steps] for name, steps in VECTORS.items()}
