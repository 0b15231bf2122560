"""What every front door needs: who may come in, from where, with how much, and how it is told no."""

from importlib.metadata import version

VERSION = version("umwelten")
