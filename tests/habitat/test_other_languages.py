"""Folder tools that are scripts, JavaScript or TypeScript."""

import json

import pytest

from tests.support import parts
from tests.support.habitats import put

HEADER = "---\ndescription: From the header.\n---\n"
TYPESCRIPT = """
    import { tool } from "ai";
    import { z } from "zod";
    import { shout } from "./words.js";

    enum Mood { Calm = "calm" }

    export default tool({
      description: "Greets.",
      inputSchema: z.object({ name: z.string().describe("Who"), times: z.number().default(2) }),
      execute: async ({ name, times }: { name: string; times: number }) => {
        console.log("noise");
        if (name === "nobody") throw new Error("nobody is there");
        return { said: shout(name).repeat(times), mood: Mood.Calm };
      },
    });
"""
FACTORY = """
    import { jsonSchema, tool } from "ai";

    export default (habitat) => tool({
      inputSchema: jsonSchema({ type: "object", properties: { n: { type: "integer" } }, required: ["n"] }),
      execute: ({ n }) => [n, habitat.workDir, habitat.getSecret("NAMED").length, Object.keys(process.env)],
    });
"""


@pytest.fixture
def node():
    parts.program("node")


async def test_a_typescript_tool_has_its_schema_its_defaults_and_its_errors(node, drive, work):
    words = "export const shout = (text: string): string => text.toUpperCase();"
    put(work / "tools/greet", {"TOOL.md": HEADER, "handler.ts": TYPESCRIPT, "words.ts": words})

    assert await drive("greet", name="ada") == {"said": "ADAADA", "mood": "calm"}

    offered = drive.model.requests[0].body["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == ("Greets.", ["name"])
    assert "nobody is there" in await drive("greet", name="nobody")
    assert "$.name: 5 is not of type 'string'" in await drive("greet", name=5)


async def test_a_factory_gets_the_habitat_and_only_the_secrets_that_it_names(node, drive, work):
    put(work, {"secrets.json": json.dumps({"NAMED": "abc", "UNNAMED": "def"})})
    put(work / "tools/made", {"TOOL.md": HEADER, "handler.js": FACTORY})

    *given, variables = await drive("made", n=1)

    assert given == [1, str(work), 3] and "UNNAMED" not in variables
    assert drive.model.requests[0].body["tools"][0]["function"]["description"] == "From the header."


@pytest.mark.parametrize(
    ("name", "code", "told"),
    [
        ("handler.ts", "const a = 1;\nexport default {{{", "handler.ts line 2"),
        ("handler.js", "\n\nexport default missing();", "handler.js line 3: ReferenceError"),
        ("handler.js", "export default 5;", "default export is neither"),
    ],
)
async def test_a_broken_handler_is_reported_by_file_and_line(node, drive, work, caplog, name, code, told):
    put(work / "tools/broken", {"TOOL.md": HEADER, name: code})

    assert "UTC" in await drive("current_time")
    assert told in caplog.text


async def test_without_node_the_tool_is_named_and_the_rest_works(drive, work, caplog, monkeypatch):
    await drive("current_time")
    monkeypatch.setenv("PATH", "/nowhere")
    put(work / "tools/greet", {"TOOL.md": HEADER, "handler.ts": TYPESCRIPT})

    assert "UTC" in await drive("current_time")
    assert "greet/handler.ts needs Node.js" in caplog.text


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("run.js", 'console.log(require("fs").readFileSync(0, "utf8").toUpperCase()); console.error("note");'),
        ("run.py", 'import sys; print(sys.stdin.read().upper()); print("note", file=sys.stderr)'),
        ("run.sh", "tr a-z A-Z\r\necho\r\necho note >&2\r\n"),
    ],
)
async def test_a_script_reads_its_arguments_on_stdin(node, drive, work, script, code):
    put(work / "tools/up", {"TOOL.md": f"---\ndescription: Up.\ntype: script\nscript: {script}\n---\n", script: code})

    assert await drive("up", args="$(a); b") == {"stdout": "$(A); B\n", "stderr": "note\n"}


async def test_a_script_that_fails_or_is_missing_says_so(drive, work, caplog):
    put(work / "tools", {"a/TOOL.md": "---\nscript: a.sh\n---\n", "a/a.sh": "echo why >&2; exit 4"})
    put(work / "tools", {"b/TOOL.md": "---\ntype: script\nscript: b.sh\n---\n"})

    assert await drive("a") == "Error: a.sh failed, exit code 4: why"
    assert "b/TOOL.md line 3: script names b.sh" in caplog.text


async def test_a_handler_that_never_finishes_loading_costs_only_that_tool(drive, work, monkeypatch, caplog):
    monkeypatch.setenv("UMWELTEN_TOOL_LOAD_SECONDS", "0.2")
    put(work / "tools/stuck", {"TOOL.md": HEADER, "handler.py": "import time\ntime.sleep(20)"})

    assert "UTC" in str(await drive("current_time"))
    assert "handler.py was still loading after 0.2 s" in caplog.text


async def test_an_npm_that_fails_is_tried_once_for_all_tools(node, drive, work, tmp_path, monkeypatch, caplog):
    npm = put(tmp_path, {"bin/npm": f"#!/bin/sh\necho x >> {tmp_path}/runs\necho no network >&2\nexit 1"}) / "bin/npm"
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(npm.parent), prepend=":")
    monkeypatch.setenv("UMWELTEN_CACHE", str(tmp_path / "cache"))
    for name in ("one", "two"):
        put(work / "tools" / name, {"TOOL.md": HEADER, "handler.ts": TYPESCRIPT})

    assert "UTC" in str(await drive("current_time"))
    assert (caplog.text.count("npm could not install: no network"), (tmp_path / "runs").read_text()) == (2, "x\n")
