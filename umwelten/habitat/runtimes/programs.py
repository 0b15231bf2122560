"""The runtimes that are programs: Claude, pi, Codex and whatever config.json describes."""

import json
import re
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.habitat.config import Section
from umwelten.habitat.runtimes.readers import READERS, UNREADABLE, Report, event_in, session_file
from umwelten.habitat.runtimes.runtime import Runtime, RuntimeRequest
from umwelten.habitat.tools.running import Finished, run
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.capture import Capped
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.extras import require_extra
from umwelten.infra.files import decode_text, write_atomically
from umwelten.infra.json_files import checked, place_of
from umwelten.infra.programs import MISE

ANSWER_BYTES = 2**20
# A program that prints plain text may do so very fast, and each report is a write to the store.
PROGRESS_SECONDS = 0.2

_MODEL_KEYS = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"]
_FOR_CLAUDE = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN"]
_ROUTES = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"]
PRESETS: dict[str, dict[str, Any]] = {
    "claude-sdk": {
        "command": sys.executable,
        "args": ["-P", str(Path(__file__).with_name("claude_child.py"))],
        "parser": "claude",
        "stdin": True,
        "secrets": [*_FOR_CLAUDE, "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", *_ROUTES],
    },
    "pi": {
        "command": "pi",
        "args": ["--mode", "json", "-p", "--no-extensions", "--no-skills"],
        "resumeArgs": ["--session", "{session}"],
        "readOnlyArgs": ["--tools", "read,grep,find,ls"],
        "parser": "pi",
        "stdin": True,
        "secrets": [*_MODEL_KEYS, "PI_OFFLINE", "PI_CODING_AGENT_DIR", *_ROUTES],
    },
    "codex": {
        "command": "codex",
        "args": ["exec", "--json", "--skip-git-repo-check", "-c", "sandbox_mode=workspace-write"],
        "resumeArgs": ["resume", "{session}", "-"],
        "readOnlyArgs": ["-c", "sandbox_mode=read-only"],
        "parser": "codex-json",
        "stdin": True,
        "secrets": ["OPENAI_API_KEY", "CODEX_API_KEY", *_ROUTES],
        "files": [{"path": "~/.codex/auth.json", "secret": "CODEX_AUTH_JSON"}],
    },
}
ALWAYS = ("claude-sdk", "pi")


class SecretFile(Section):
    path: str
    secret: str


class RuntimeSpec(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str
    args: list[str] = []
    resume_args: list[str] = []
    read_only_args: list[str] | None = None
    stdin: bool = False
    parser: Literal["text", "codex-json", "pi", "claude"] = "text"
    mise: bool | str | list[str] = False
    secrets: list[str] = []
    env: dict[str, str] = {}
    files: list[SecretFile] = []
    model: str | None = None
    permission_mode: str = "auto"


_SPEC = TypeAdapter(RuntimeSpec)


def runtime_spec(config_file: Path, name: str, given: object) -> RuntimeSpec:
    """An entry with a preset's name and no command of its own changes that preset."""
    if given is True and name not in PRESETS:
        raise ConfigError(f"{place_of(config_file, 'runtimes', name)}: there is no preset {name}; give its command")
    if name in PRESETS and (given is True or (isinstance(given, dict) and "command" not in given)):
        given = PRESETS[name] | (given if isinstance(given, dict) else {})
    return checked(config_file, _SPEC, given, "runtimes", name)


def program_runtime(directory: WorkDirectory, name: str, spec: RuntimeSpec) -> Runtime:
    def answer(request: RuntimeRequest, context: ToolContext) -> str:
        if spec.parser == "claude":
            require_extra("claude", "The runtime claude-sdk")
        if request.read_only and spec.parser != "claude" and spec.read_only_args is None:
            raise ToolError(f"The agent's mode is read, and the runtime {name} has no readOnlyArgs to keep to that")
        _write_files(directory, spec)
        report, done = _attempt(directory, spec, request, context)
        is_lost = request.resume and not report.has_begun and done.code and not context.canceled.is_set()
        if is_lost and spec.parser != "text":  # it stopped before it did anything, so nothing is done twice
            context.progress(f"{name} could not resume its session, and starts a new one.")
            report, done = _attempt(directory, spec, replace(request, resume=None), context)
        if report.error or done.code != 0:
            raise ToolError(f"The runtime {name} failed: {one_line(report.error or done.complaint(), 1000)}")
        return report.answer.strip()

    return Runtime(name, answer)


def _attempt(
    directory: WorkDirectory, spec: RuntimeSpec, request: RuntimeRequest, context: ToolContext
) -> tuple[Report, Finished]:
    sessions: list[str] = []

    def on_session(session_id: str) -> None:
        sessions.append(session_id)
        request.remember(session_id, None)

    report = Report(context.progress, on_session)
    output = _Output(report, spec.parser)
    env = {**request.secrets, **directory.secrets(spec.secrets), **spec.env}
    done = run(
        context, _command(spec, request), request.cwd, env=env, stdin=_input(spec, request), on_stdout=output.add
    )
    output.end()
    if sessions and (file := session_file(spec.parser, sessions[-1], Path(env.get("HOME") or Path.home()))):
        request.remember(sessions[-1], str(file))
    if report.spend.usage.total:
        context._call.record_spend(report.spend)
    return report, done


def _command(spec: RuntimeSpec, request: RuntimeRequest) -> list[str | Path]:
    # The space keeps a message that begins with a dash from being read as an option.
    prompt = f" {request.prompt}" if request.prompt.startswith("-") else request.prompt
    values = {"cwd": str(request.cwd), "prompt": prompt, "session": request.resume or ""}
    words = [*spec.args, *(spec.read_only_args or [] if request.read_only else [])]
    words += spec.resume_args if request.resume else []
    words += [] if spec.stdin or any("{prompt}" in word for word in words) else ["{prompt}"]
    filled = [re.sub(r"\{(cwd|prompt|session)\}", lambda name: values[name[1]], word) for word in words]
    command = str(Path(spec.command).expanduser()) if spec.command.startswith("~") else spec.command
    if spec.mise:
        tools = [] if spec.mise is True else [spec.mise] if isinstance(spec.mise, str) else spec.mise
        return [MISE.fetch(), "exec", *tools, "--", command, *filled]
    return [command, *filled]


def _input(spec: RuntimeSpec, request: RuntimeRequest) -> str:
    if spec.parser != "claude":
        return request.prompt if spec.stdin else ""
    options: Mapping[str, object] = {
        "resume": request.resume,
        "model": request.model or spec.model,
        "max_turns": request.max_turns,
        "permission_mode": spec.permission_mode,
        "allowed_tools": request.allowed_tools,
        "tools": ["Read", "Grep", "Glob"] if request.read_only else _names_in(request.allowed_tools),
    }
    return json.dumps({"prompt": request.prompt, "options": options})


def _names_in(rules: object) -> list[str] | None:
    return [str(rule).partition("(")[0] for rule in rules] if isinstance(rules, list) else None


def _write_files(directory: WorkDirectory, spec: RuntimeSpec) -> None:
    """One that is there stays: the program may have refreshed the token in it."""
    for each in spec.files:
        path = directory.root / Path(each.path).expanduser()
        if (value := directory.secret(each.secret)) and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, value, replace=False, mode=0o600)


class _Output:
    def __init__(self, report: Report, parser: str) -> None:
        self._report, self._read = report, READERS.get(parser)
        self._begun, self._text, self._told = bytearray(), Capped(ANSWER_BYTES), 0.0

    def add(self, data: bytes) -> None:
        if self._read is None:
            self._text.add(data)
            if time.monotonic() - self._told > PROGRESS_SECONDS and (text := decode_text(data).strip()):
                self._told = time.monotonic()
                self._report.progress(text)
            return
        self._begun += data
        if b"\n" in data:
            *whole, self._begun = self._begun.split(b"\n")
            for line in whole:
                if line.lstrip().startswith(b"{"):  # anything else is a notice for people
                    try:
                        self._read(self._report, event_in(line))
                    except UNREADABLE:
                        continue

    def end(self) -> None:
        if self._read:
            self.add(b"\n")
        else:
            self._report.answer = self._text.text()
