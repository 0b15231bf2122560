"""Reading secrets with fnox, from the places that a fnox.toml names."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from umwelten.gaia.problems import Problem
from umwelten.infra import masking
from umwelten.infra.errors import one_line

SECONDS = 30
# What its providers sign in with. A repository's file must not be able to read Gaia's other variables.
_KEPT = re.compile(
    r"PATH|HOME|USER|TMPDIR|LANG|(XDG|SSL|FNOX|OP|BW|BWS|AWS|AZURE|VAULT|INFISICAL)_\w+|GOOGLE_APPLICATION_\w+"
)


def is_installed() -> bool:
    return shutil.which("fnox") is not None


def export(toml: str, whose: str) -> dict[str, str]:
    """This blocks."""
    variables = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)}
    with tempfile.TemporaryDirectory(prefix="umwelten-fnox-") as folder:
        Path(folder, "fnox.toml").write_text(toml, errors="replace")
        command = ["fnox", "export", "--format", "json"]
        try:
            done = subprocess.run(
                command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", None) or f"it took more than {SECONDS} s"
            raise Problem("vault-failed", f"fnox could not read the vault of {whose}: {cause}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-2000:]
        raise Problem("vault-failed", f"fnox could not read the vault of {whose}: {one_line(said, 300)}", said)
    try:
        found = json.loads(done.stdout)
        listed = found["secrets"] if isinstance(found.get("secrets"), dict) else found
    except (ValueError, AttributeError):
        raise Problem("vault-failed", f"fnox gave no JSON object for the vault of {whose}") from None
    masking.learn(values := {name: value for name, value in listed.items() if isinstance(value, str) and value})
    return values
