"""Running a user's Python file, with an error that names the line at fault."""

import secrets
import sys
import traceback
import types
from pathlib import Path

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import read_config_text


def import_file(source: Path) -> types.ModuleType:
    """Run a file as a package of its own, so that it can `from . import` the files beside it."""
    module = types.ModuleType(f"umwelten_tool_{secrets.token_hex(4)}")
    module.__file__, module.__path__, module.__package__ = str(source), [str(source.parent)], module.__name__
    sys.modules[module.__name__] = module
    try:
        # From the source each time: cached bytecode can miss an edit made within the same second.
        exec(compile(read_config_text(source), source, "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise ConfigError(f"{_origin(error, source)}: {type(error).__name__}: {_cause(error)}") from None
    return module


def _origin(error: BaseException, source: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename} line {error.lineno}"
    frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename).parent == source.parent]
    return f"{frames[-1].filename} line {frames[-1].lineno}" if frames else str(source)


def _cause(error: BaseException) -> str:
    return one_line(error.msg if isinstance(error, SyntaxError) else error, 200)
