"""Searching: what is found, in what order, and that it is always what the files have now."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.history.writing import KEY, claude, claude_file, codex, item, lines, result, said, use
from umwelten import History, InputError
from umwelten.infra.secret_shapes import scrubbed


def found(history, query, **options):
    return [hit.session.native_id for hit in history.search(query, **options)]


def marked(snippet):
    return [snippet.text[start:end] for start, end in snippet.matches]


def test_punctuation_and_any_script_are_found_as_typed_and_are_never_syntax(home, history):
    texts = {
        "it's": "I think it’s fine",
        "gateway/run.py": "see src/gateway/run.py:12",
        "50%": "about 50% done",
        "记忆": "长期记忆很重要",
        "C++": "written in C++ mostly",
        "=>": "x => y",
        "🤔": "hmm🤔",
        "cafe": "Café open",
        "read_file": "call read_file now",
        '"NEAR(a b)"': "NEAR(a b) OR",
        "said:x*": "said:x* ^",
        "메모리": "메모리가 부족",
        'say"hi': 'say"hi',
        "память": "Память кончилась",
        "--force": "git push --force",
    }
    for number, text in enumerate(texts.values()):
        claude(home, f"s{number}", text)
    claude(home, "near", "it s 50 items; gateway run py; 记 and 忆; C; read file; said x; near a b; say hi; by force")

    assert {query: found(history, query) for query in texts} == {query: [f"s{n}"] for n, query in enumerate(texts)}
    assert marked(history.search("记忆")[0].snippets[0]) == ["记忆"]


def test_a_sentence_finds_its_session_and_what_was_said_ranks_above_a_tools_output(home, history):
    filler = ["Go on.", "Lorem ipsum. " * 3000] * 2
    claude(home, "said", "There is a bug in authentication.", "I see.", *filler, "And now?", "The fix is in.", days=20)
    claude(home, "output", "Run it.", [use("Bash", "a")], [result("a", "auth bug fixes")])
    claude(home, "part", "A bug in the cart, and a fixture.")
    for number in range(8):
        claude(home, f"other{number}", "Nothing of the kind.")

    assert found(history, "auth bug") == ["said", "output"]
    assert set(found(history, "fixed the bug?")) == {"said", "output"}
    [best, _] = history.search("that time we fixed the auth bug")
    assert (best.session.native_id, best.missing) == ("said", ("time",))
    assert [(each.message, marked(each)) for each in best.snippets] == [(0, ["bug", "authentication"]), (7, ["fix"])]
    assert found(history, "auth zebra") == found(history, '"auth bug in"') == []
    assert (found(history, "There", case_sensitive=True), found(history, "BUG", case_sensitive=True)) == (["said"], [])


def test_calls_reasoning_titles_and_sub_agents_are_searched(home, history):
    thought = {"type": "thinking", "thinking": "perhaps a quokka"}
    lines(
        claude_file(home, "one"),
        said("assistant", [thought, use("Write", "a", content="first\nnumbat")]),
        {"type": "ai-title", "aiTitle": "Wombat"},
    )
    claude(home, "one/subagents/agent-1", "dingo")

    assert [history.search(each)[0].snippets[0].kind for each in ("quokka", "numbat", "wombat")] == [
        "reasoning",
        "call",
        "title",
    ]
    assert found(history, "dingo") == ["agent-1"]


def test_results_are_filtered_by_source_project_branch_and_date(home, history):
    claude(home, "new", "otter", cwd="/code/shop/web", gitBranch="fix")
    claude(home, "old", "otter", cwd="/code/shop-2", days=40)
    codex(home, "cx", item("user", "otter"))

    assert found(history, "otter", source="codex") == found(history, "otter", branch="main") == ["cx"]
    assert (
        set(found(history, "otter", project="/code/shop/")) == set(found(history, "otter", since="1w")) == {"new", "cx"}
    )
    assert found(history, "otter", until="30d") == ["old"]
    assert [each.native_id for each in history.sessions(limit=2)] == ["new", "cx"]
    for wrong, cause in [
        ({"source": "vim"}, "there are claude-code"),
        ({"since": "soon"}, "such as 2026"),
        ({"projekt": "."}, "project"),
    ]:
        with pytest.raises(InputError, match=cause):
            history.search("otter", **wrong)
    with pytest.raises(InputError, match="nothing to search for"):
        history.search(" ")


def test_each_query_sees_what_was_added_changed_and_deleted_and_reads_only_that(home, history):
    growing, changed, deleted = (claude(home, name, f"{name} heron", "padding " * 9000) for name in ("a", "b", "c"))
    claude(home, os.fsdecode(b"odd\xff"), "ibis")
    read = []
    history._on_progress = lambda done, total: read.append(total) if done == 0 else None
    assert len(found(history, "heron")) == 3

    with growing.open("a") as file:
        file.write(json.dumps(said("user", "egret")) + "\n")
    claude(home, changed.stem, "b crane")
    deleted.unlink()

    assert [found(history, each) for each in ("heron", "egret", "crane", "padding")] == [["a"], ["a"], ["b"], ["a"]]
    assert read == [4, 2]
    assert history.load(history.search("ibis")[0].session).messages[0].text == "ibis"


def test_many_first_queries_at_once_agree_and_a_damaged_index_is_made_again(home, monkeypatch):
    monkeypatch.setenv("UMWELTEN_HOME", str(home / "own"))
    for number in range(30):
        claude(home, f"s{number}", "stork")

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: len(History().search("stork", limit=None)), range(6))) == {30}
    [index] = (home / "own" / "history").glob("*.db")
    for damage in (b"junk" * 2000, index.read_bytes()[:8192] + b"\xff" * 90_000):
        index.write_bytes(damage)
        assert len(History().search("stork", limit=None)) == 30
    assert index.parent.stat().st_mode & 0o077 == 0


def test_a_snippet_holds_no_secret_and_a_part_of_one_finds_nothing(home, history):
    claude(home, "one", "x " * 500 + f"the deploy key is {KEY} now")

    assert history.search("deploy")[0].snippets[0].text.endswith("the deploy key is [secret] now")
    assert found(history, KEY[:25]) == []


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *(
            ("use {} here", each)
            for each in (KEY, "ghp_" + "a1" * 18, "AKIA" + "A2" * 8, "AIza" + "b3" * 17, "xoxb-12345-abcdef")
        ),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}", "c2lnbmF0dXJl"),
        ('{{"content": "a\\n{}"}}', "hf_" + "Q4" * 17),
        *(
            ("a {} b", each)
            for each in ("sk_live_" + "c5" * 12, "123456789:AA" + "d6" * 17, "M" + "e7" * 12 + ".abcdef." + "f8" * 14)
        ),
        ("postgres://app:{}@db/shop", "p@ss"),
        ("Authorization: Bearer {}", "abcdef0123456789abcdef"),
        ('{{\\"api_key\\": \\"{}\\"}}', "correcthorse"),
        ("export DB_PASSWORD={}", "correcthorse"),
        *(("password: {}", each) for each in ("hunter2hunter2", "Tr0ub4dor&3")),
        *((each, "swordfish") for each in ("POSTGRES_PASSWORD: {}", "a\npassword: {}\nb", "x --password {} -v")),
        *((each, "hunter2") for each in ("use password={} now", "curl -s -u admin:{} x", "mysql -u root -p{} shop")),
        ("api_key={}", "abcdefghijklmnopqrstuvwx"),
        ('{{"password": "{}", "a": 1}}', "my dog has 4 legs"),
        ("password = '{}'", "correct horse"),
        ("Cookie: session={}", "abcdefgh12345678"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIE" * 16),
    ],
)
def test_a_secret_of_a_known_form_is_masked(text, secret):
    masked = scrubbed(text.format(secret))

    assert secret[-4:] not in masked
    assert "[secret]" in masked
    assert scrubbed(masked) == masked


def test_ordinary_code_is_not_taken_for_a_secret():
    code = (
        'token = get_token2(user)\npassword = os.environ["DB"]\nmax_tokens: 4096\ntask-runner-with-a-very-long-name-2'
    )
    code += "\nhttp://localhost:8080/a@b\nAPI_KEY=${API_KEY}\ncommit 3f2a9c1d3f2a9c1d3f2a9c1d3f2a9c1d3f2a9c1d"
    code += (
        '\nf(password=password, api_key=self.key)\nsecret = other\ntoken: string;\ntoken = "word"\npassword == given'
    )
    code += "\nThe password: choose a long one.\nthe secret sauce\npassword: str | None = None\n--password $PASS"

    assert scrubbed(code) == code
