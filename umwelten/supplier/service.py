"""The file that has systemd or launchd keep a Supplier running. It holds no secret."""

import os
import plistlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from umwelten.core.models.providers import PROVIDERS
from umwelten.infra.errors import InputError
from umwelten.infra.settings import settings
from umwelten.supplier.runtimes import KNOWN

NAME = "umwelten-supplier"
_UNIT = """\
[Unit]
Description=Umwelten Supplier
After=network-online.target
Wants=network-online.target

[Service]
ExecStart={command}
{settings}Restart=always
RestartSec=10
KillMode=mixed
TimeoutStopSec=60

[Install]
WantedBy={target}
"""


@dataclass(frozen=True)
class ServiceFile:
    path: Path
    text: str
    command: str
    """What starts it."""


def service_file(kind: str, folder: Path, user: str | None) -> ServiceFile:
    """With a user it is the system's, and runs as them. Without, it is the present user's own."""
    if user is not None and not re.fullmatch(r"[A-Za-z_][\w.-]*", user):
        raise InputError("--user takes the name of an account on this machine")
    command = [sys.executable, "-m", "umwelten", "supplier", "serve", "--resume"]
    passed = ("PATH", *(str(PROVIDERS[name].url_variable) for name in KNOWN))
    variables = {name: os.environ[name] for name in passed if os.environ.get(name)}
    variables |= {
        "UMWELTEN_SUPPLIER_DIR": str(folder),
        "UMWELTEN_HOME": str(settings().home),
        "UMWELTEN_CACHE": str(settings().cache),
    }
    if kind == "launchd":
        path = (Path("/Library/LaunchDaemons") if user else Path.home() / "Library/LaunchAgents") / f"{NAME}.plist"
        job = {"Label": NAME, "ProgramArguments": command, "EnvironmentVariables": variables, "KeepAlive": True}
        job |= {
            "StandardErrorPath": str(folder / "supplier.log"),
            "ExitTimeOut": 60,
            **({"UserName": user} if user else {}),
        }
        return ServiceFile(
            path, plistlib.dumps(job).decode(), f"launchctl bootstrap {'system' if user else 'gui/$(id -u)'} {path}"
        )
    if kind != "systemd":
        raise InputError("--kind takes systemd or launchd")
    lines = [
        *(f"Environment={_quoted(f'{name}={it}')}" for name, it in variables.items()),
        *[f"User={user}"] * bool(user),
    ]
    text = _UNIT.format(
        command=" ".join(_quoted(each).replace("$", "$$") for each in command),
        settings="".join(f"{line}\n" for line in lines),
        target="multi-user.target" if user else "default.target",
    )
    path = (Path("/etc/systemd/system") if user else Path.home() / ".config/systemd/user") / f"{NAME}.service"
    start = (
        f"systemctl enable --now {NAME}" if user else f"systemctl --user enable --now {NAME} && loginctl enable-linger"
    )
    return ServiceFile(path, text, start)


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
