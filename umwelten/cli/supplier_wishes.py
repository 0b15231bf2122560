"""The options of `umwelten supplier` that say what is to be offered."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from umwelten.cli import checks
from umwelten.supplier.runtimes import check_providers
from umwelten.supplier.state import checked_levels

_AS_THEY_ARE = ("runtime", "runtime_key", "mode", "ctx_size", "quant", "parallel", "port")


@dataclass(frozen=True)
class Wishes:
    provider: Annotated[
        list[str] | None,
        typer.Option("--provider", "-p", metavar="LIST", help="Look only at these runtimes, such as ollama."),
    ] = None
    runtime: Annotated[str | None, typer.Option(metavar="URL", help="Look only at this OpenAI-compatible server.")] = (
        None
    )
    runtime_key: Annotated[str | None, typer.Option(metavar="KEY", help="That server's key.")] = None
    model: Annotated[
        list[str] | None, typer.Option("--model", "-m", metavar="LIST", help="Only these of the models that are found.")
    ] = None
    mode: Annotated[
        str | None,
        typer.Option(metavar="managed|adapted", help="Only models of this mode. [default: whichever there are]"),
    ] = None
    serve: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Models or GGUF files for the managed runtime.")
    ] = None
    ctx_size: Annotated[
        int | None,
        typer.Option(
            "--ctx-size", "--context", min=256, metavar="N", help="The managed runtime's window. [default: 32768]"
        ),
    ] = None
    quant: Annotated[
        str | None,
        typer.Option("--quantization", "--quant", metavar="NAME", help="Only its models of this quantization."),
    ] = None
    parallel: Annotated[int | None, typer.Option(min=2, metavar="N", help="Its slots. [default: 4]")] = None
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="Its port on loopback. [default: 7439]")
    ] = None
    binary: Annotated[str | None, typer.Option(metavar="FILE", help="Its program, an Ollama.")] = None
    config: Annotated[Path | None, typer.Option(hidden=True)] = None
    concurrency: Annotated[
        str | None, typer.Option(metavar="LIST", help="Where Headroom is sampled. [default: 1,4]")
    ] = None
    no_headroom: Annotated[bool, typer.Option("--no-headroom", help="Measure no speeds.")] = False

    def given(self) -> dict[str, Any]:
        """Only those that were given, by their names in `Options`."""
        if self.config:
            raise checks.UsageError(
                "--config is llama-swap's; run that yourself, and offer its models with --provider llamaswap"
            )
        checks.check_choice("--mode", self.mode, ("managed", "adapted"))
        with checks.wrong_usage():
            levels = self.concurrency and checked_levels(
                [int(it) if it.isdecimal() else 0 for it in checks.listed(self.concurrency)]
            )
            if not self.runtime:
                check_providers(checks.listed(*self.provider or ()))
        lists = {"providers": self.provider, "models": self.model, "serve": self.serve}
        found = {name: checks.listed(*given) for name, given in lists.items() if given}
        # A service resumes these in another folder.
        if "serve" in found:
            found["serve"] = [_in_full(each) if each.endswith(".gguf") else each for each in found["serve"]]
        plain = {name: getattr(self, name) for name in _AS_THEY_ARE}
        plain |= {"concurrency": levels, "headroom": False if self.no_headroom else None}
        plain["binary"] = _in_full(self.binary) if self.binary and "/" in self.binary else self.binary
        return found | {name: value for name, value in plain.items() if value is not None}


def _in_full(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111 - Path's raises for an unknown user
