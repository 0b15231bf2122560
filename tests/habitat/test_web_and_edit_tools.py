"""`wget`, `markify`, `parse_feed` and `edit_file`."""

import gzip
import json

import pytest

from tests.habitat.folders import open_chat, write
from tests.support.files import image
from tests.support.stand_in import Response, stand_in
from umwelten.infra.web import is_public
from umwelten.testing import Call

PAGE = '<html><meta charset="windows-1252"><script>hidden()</script><h1>Café</h1><a href="b?x=1">Next</a>'
FEED = """<rss version="2.0"><channel><title>News</title>
<item><title>One &amp; all</title><link>/one</link><description>&lt;b&gt;Bold&lt;/b&gt;</description></item>
<item><title>Two</title></item></channel></rss>"""


@pytest.fixture
def use(engine, tmp_path):
    async def call(*calls):
        chat, model = await open_chat(tmp_path, [calls, "Done."], session=None)
        await chat.chat("Go.")
        return model.requests[1].results

    return call


@pytest.fixture
def site(tmp_path):
    """An allowed server with these answers by path, and what it has received."""
    answers = {}
    with stand_in(lambda request: answers.get(request.path, Response(b"gone", 404))) as (url, received):
        write(tmp_path / "config.json", json.dumps({"allowedHosts": [url.removeprefix("http://")]}))
        yield url, answers, received


async def test_pages_feeds_and_files_are_fetched(use, site, tmp_path):
    url, answers, received = site
    answers["/a/page"] = Response(PAGE.encode("cp1252"), headers={"content-type": "text/html"})
    answers["/post"] = Response(status=303, headers={"location": "a/page"})
    answers["/feed"], answers["/name"] = Response(FEED.encode()), Response(str(tmp_path / "config.json").encode())
    answers["/.env"] = Response(png := image(), headers={"content-type": "image/png"})

    page, feed, no_feed, saved, missing = await use(
        Call("markify", {"url": f"{url}/post", "method": "POST", "body": "q=1"}),
        Call("parse_feed", {"url": f"{url}/feed", "limit": 1}),
        Call("parse_feed", {"url": f"{url}/name"}),
        *(Call("wget", {"url": f"{url}/{path}"}) for path in (".env", "absent")),
    )

    assert page == f"# Café\n\n[Next]({url}/a/b?x=1)"
    assert [(each.method, each.data) for each in received if each.path in ("/post", "/a/page")] == [
        ("POST", b"q=1"),
        ("GET", b""),
    ]
    assert json.loads(feed) == {
        "title": "News",
        "total": 2,
        "items": [{"title": "One & all", "link": f"{url}/one", "date": None, "summary": "**Bold**"}],
    }
    assert "not an RSS or Atom feed" in no_feed and "HTTP 404: gone" in missing
    [file] = (tmp_path / "downloads").iterdir()
    assert (file.read_bytes(), file.name in saved, file.name[0] != ".") == (png, True, True)


async def test_a_private_address_is_refused_however_it_is_written_and_after_a_redirect(use, site):
    url, answers, _ = site
    with stand_in(lambda _: Response(b"private")) as (other, reached):
        port = other.rpartition(":")[2]
        answers["/away"] = Response(status=302, headers={"location": other})
        answers["/file"] = Response(status=302, headers={"location": "file:///absent"})
        ways = [
            f"http://{host}:{port}" for host in ("127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]")
        ]

        *refused, by_file = await use(*(Call("wget", {"url": each}) for each in [*ways, f"{url}/away", f"{url}/file"]))

    assert [each for each in refused if "private address" not in each] == []
    assert ("not an http or https URL" in by_file, reached) == (True, [])


def test_what_counts_as_public():
    private = [
        "10.1.2.3",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "fd00::1",
        "fe80::1%lo",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ]

    assert [each for each in [*private, "1.2.3.4", "2a00::1", "64:ff9b::102:304"] if not is_public(each)] == private


async def test_headers_stay_with_their_host_and_size_and_redirects_have_limits(use, site, tmp_path):
    url, answers, received = site
    write(tmp_path / "config.json", '{"allowedHosts": ["127.0.0.0/8"]}')
    answers["/loop"] = Response(status=302, headers={"location": "/loop"})
    answers["/bomb"] = Response(gzip.compress(b"a" * 21 * 2**20), headers={"content-encoding": "gzip"})
    with stand_in(lambda _: Response(b"fine")) as (other, reached):
        answers["/away"] = Response(status=307, headers={"location": other})

        results = await use(
            *(Call("wget", {"url": f"{url}/{path}", "headers": {"x-key": "k"}}) for path in ("away", "loop", "bomb"))
        )

    assert (received[0].headers["x-key"], reached[0].headers["x-key"]) == ("k", None)
    assert [word in result for word, result in zip(("fine", "more than 10 times", "20 MB"), results, strict=True)] == [
        True
    ] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_edits_made_at_once_all_hold_and_keep_the_files_form(use, tmp_path, encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    def edit(old, new, **more):
        return Call("edit_file", {"path": "a.txt", "old_text": old, "new_text": new, **more})

    write(tmp_path / "a.txt", saved("café\none\nx x\ny y\nend\n"))

    results = await use(
        edit("café\none", "thé\n1"),
        edit("end", "e\nnd"),
        edit("x", "z", replace_all=True),
        edit("y", "w"),
        edit("absent", ""),
    )

    assert (tmp_path / "a.txt").read_bytes() == saved("thé\n1\nz z\ny y\ne\nnd\n")
    assert "occurs 2 times" in results[3] and "occurs 0 times" in results[4]


async def test_an_edit_is_confined_like_a_write(use, tmp_path):
    write(tmp_path / ".env", "KEY=a")
    write(tmp_path / "AGENT.md", "a")
    write(tmp_path / "config.json", '{"approvals": {"bash": "deny"}}')

    results = await use(
        *(Call("edit_file", {"path": path, "old_text": "a", "new_text": "b"}) for path in (".env", "AGENT.md"))
    )

    assert "never touch" in results[0] and "gets loaded" in results[1]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nfoo\r\nb", "\nfoo", "", b"a\r\nb"),
        (b"a\rb\r", "a\nb", "a\n\\1", b"a\r\\1\r"),
        ("café x".encode() + b"\x92", "café x", "thé", "thé".encode() + b"\x92"),
        (b"}\n}\n}\n", "}\n}", "", None),
        (b"x\ny\r\nx\r\ny", "x\ny", "", None),
        (b"a\0b", "a", "c", None),
    ],
)
async def test_an_edit_changes_just_what_it_names_or_nothing(use, tmp_path, before, old, new, after):
    write(tmp_path / "a", before)

    [result] = await use(Call("edit_file", {"path": "a", "old_text": old, "new_text": new}))

    assert ((tmp_path / "a").read_bytes(), result.startswith("Error")) == (after or before, after is None)


async def test_a_redirect_keeps_its_method_its_signed_link_and_cookies_and_loose_html_reads_well(use, site):
    url, answers, received = site
    signed = "/new?sig=a%2Fb%3A&x=%40"
    answers["/old"] = Response(status=301, headers={"location": signed, "set-cookie": "seen=1"})
    html = '<base href="/docs/"><ul><li>one<li><a href="two">two</a></ul>' + "<p>x" * 500
    answers[signed] = Response(html.encode(), headers={"content-type": "text/html"})

    [page] = await use(Call("markify", {"url": f"{url}/old", "method": "PUT"}))

    assert page.startswith(f"* one\n* [two]({url}/docs/two)\n\nx\n\nx")
    assert (received[1].method, received[1].headers["cookie"]) == ("PUT", "seen=1")
