"""`umwelten models`."""

import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.cli import checks, common, flags
from umwelten.cli.tables import print_table
from umwelten.core.models.catalogue import Entry, models_of
from umwelten.core.models.listed import litellm_models
from umwelten.core.models.providers import PROVIDERS, find_provider, known_provider
from umwelten.infra import llama_swap
from umwelten.infra.errors import ConfigError, InputError

commands = common.command_group()
models = typer.Typer(rich_markup_mode=None, add_completion=False)
commands.add_typer(models, name="models")

_ORDERS: dict[str, Callable[[Entry], Any]] = {
    "name": lambda entry: str(entry.model).lower(),
    "addeddate": lambda entry: entry.added,
    "contextlength": lambda entry: entry.facts.context_window,
    "cost": lambda entry: (price := entry.facts.price) and price.prompt + price.completion,
    "prompt": lambda entry: (price := entry.facts.price) and price.prompt,
    "completion": lambda entry: (price := entry.facts.price) and price.completion,
}
_VIEWS = ("list", "info", "costs")
_OTHER_NAMES = {"total": "cost", "price": "cost", "context": "contextlength", "added": "addeddate", "date": "addeddate"}

Search = Annotated[str | None, typer.Option("--search", "-s", metavar="WORDS", help="Only names with all of these.")]
Descending = Annotated[bool, typer.Option("--desc", help="In descending order.")]


@models.callback(invoke_without_command=True)
def list_models(
    context: typer.Context,
    search: Search = None,
    provider: flags.ProviderName = None,
    sort: Annotated[
        str,
        flags.choice_option(
            "--sort", "--sort-by", of=("name", "addedDate", "contextLength", "cost"), metavar="BY", help="Sort by {}."
        ),
    ] = "name",
    descending: Descending = False,
    free: Annotated[bool, typer.Option("--free", help="Only those that cost nothing, or run locally.")] = False,
    architecture: Annotated[
        str | None, typer.Option(metavar="KIND", help="Only those such as image, or text+image->text.")
    ] = None,
    view: Annotated[str, flags.choice_option(of=_VIEWS, help="How they are shown: {}.")] = "list",
    model_id: Annotated[str | None, typer.Option("--id", metavar="NAME", help="All about this one model.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List models with their windows and prices, which are dollars a million tokens.

    Local runtimes, and providers whose key is set, are asked what they offer. The rest is litellm's table.
    """
    if context.invoked_subcommand:
        return
    checks.check_choice("--view", view, _VIEWS)
    named = known_provider(re.split("[:/]", model_id)[0]) if model_id and not provider else None
    found = _gather(
        provider or (named.name if named and named.name not in PROVIDERS else None), search, sort, descending
    )
    if model_id:
        found = [
            each
            for each in found
            if model_id in (each.model.name, str(each.model), f"{each.model.provider}/{each.model.name}")
        ]
        if not found:
            raise InputError(f'There is no model "{model_id}"; `umwelten models -s` searches')
    if free:
        found = [each for each in found if _is_free(each)]
    if architecture:
        found = [
            each
            for each in found
            if architecture == each.architecture or architecture in re.split(r"\+|->", each.architecture)
        ]
    _show(found, "info" if model_id and view == "list" else view, as_json)


@models.command()
def costs(
    search: Search = None,
    provider: flags.ProviderName = None,
    sort: Annotated[
        str,
        flags.choice_option(
            "--sort", "--sort-by", of=("total", "prompt", "completion"), metavar="BY", help="Sort by {}."
        ),
    ] = "total",
    descending: Descending = False,
    as_json: flags.AsJson = False,
) -> None:
    """List the models whose price is known, cheapest first."""
    _show([each for each in _gather(provider, search, sort, descending) if each.facts.price], "costs", as_json)


@models.command("llamaswap-config")
def llamaswap_config(
    scan: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Look here, not in the usual caches.")] = None,
    llama_server: Annotated[str, typer.Option(metavar="PATH", help="The program that serves them.")] = "llama-server",
    ctx_size: Annotated[
        int | None,
        typer.Option("--ctx-size", "--context", min=1, metavar="N", help="The window. [default: the model's]"),
    ] = None,
) -> None:
    """Print a llama-swap configuration for the GGUF files on this machine."""
    folders = [Path(each).expanduser() for each in scan or llama_swap.USUAL_FOLDERS]
    if not (weights := llama_swap.find_weights(folders)):
        raise ConfigError(f"There is no .gguf file in {', '.join(map(str, folders))}; --scan names another folder")
    print(llama_swap.configuration(weights, llama_server, ctx_size), end="")


def _gather(provider: str | None, search: str | None, sort: str, descending: bool) -> list[Entry]:
    by = re.sub("[-_ ]", "", sort.lower())
    order = _ORDERS.get(_OTHER_NAMES.get(by, by))
    if order is None:
        raise checks.UsageError(
            f'--sort takes name, addedDate, contextLength, cost, prompt or completion, not "{sort}"'
        )
    is_one = provider not in (None, "all")
    asked = [find_provider(str(provider))] if is_one else [each for each in PROVIDERS.values() if each.thinking]
    litellm_models()  # once, before the threads all want it
    found = []
    with ThreadPoolExecutor(len(asked)) as threads:
        for each, (entries, problem) in zip(
            asked, threads.map(lambda each: models_of(each, os.environ), asked), strict=True
        ):
            if problem and is_one and not entries:
                raise problem
            if problem and (is_one or not each.local):
                common.report(f"{problem}. Its list may be out of date.")
            found += entries
    found = [each for each in found if all(word in str(each.model).lower() for word in (search or "").lower().split())]
    unknown = [each for each in found if order(each) is None]
    return sorted((each for each in found if order(each) is not None), key=order, reverse=descending) + unknown


def _is_free(entry: Entry) -> bool:
    price = entry.facts.price
    return not (price.prompt or price.completion) if price else find_provider(entry.model.provider).local


def _show(found: list[Entry], view: str, as_json: bool) -> None:
    if as_json:
        common.print_json(list(map(_as_json, found)))
    elif not found:
        common.report("No model fits.")
    elif view == "info":
        print(
            harmless(
                "\n\n".join(
                    "\n".join(f"{name:<18}{value}" for name, value in _info(each).items() if value) for each in found
                )
            )
        )
    elif view == "costs":
        parts = ("prompt", "cache_read", "cache_write", "completion")
        rows = ([str(each.model), *(_rate(each, part) for part in parts)] for each in found)
        print_table(["MODEL", "$/M IN", "CACHE READ", "CACHE WRITE", "$/M OUT"], rows, figures=range(1, 5))
    else:
        rows = (
            [
                str(each.model),
                _count(each.facts.context_window),
                _rate(each, "prompt"),
                _rate(each, "completion"),
                " ".join(each.abilities),
            ]
            for each in found
        )
        print_table(["MODEL", "WINDOW", "$/M IN", "$/M OUT", "CAN"], rows, figures=range(1, 4))


def _as_json(entry: Entry) -> dict[str, object]:
    return {
        "id": str(entry.model),
        "provider": entry.model.provider,
        "name": entry.model.name,
        "context_window": entry.facts.context_window,
        "max_output_tokens": entry.facts.max_output_tokens,
        "price": asdict(entry.facts.price) if entry.facts.price else None,
        "architecture": entry.architecture,
        "abilities": entry.abilities,
        "added": entry.added and entry.added.isoformat(),
    }


def _info(entry: Entry) -> dict[str, object]:
    return {
        "Model": entry.model,
        "Window": _count(entry.facts.context_window),
        "Longest reply": _count(entry.facts.max_output_tokens),
        "Architecture": entry.architecture,
        "Can": ", ".join(entry.abilities),
        "Added": entry.added,
        **{
            f"$/M {part.replace('_', ' ')}": _rate(entry, part)
            for part in ("prompt", "cache_read", "cache_write", "completion")
        },
    }


def _rate(entry: Entry, part: str) -> str:
    rate = getattr(entry.facts.price, part, None)
    return "?" if entry.facts.price is None else "" if rate is None else f"{rate:.4g}"


def _count(tokens: int | None) -> str:
    return f"{tokens:,}" if tokens else "?"
