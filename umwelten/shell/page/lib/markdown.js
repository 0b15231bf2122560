// Markdown as elements. HTML in it stays text, and an image is a link: loading one would tell its host what was said.

import DOMPurify from "../vendor/dompurify.js";
import { Marked } from "../vendor/marked.js";
import { h, sync } from "./dom.js";
import { BASE } from "./place.js";
import { copyButton } from "./widgets.js";

const HIGHLIGHTED_CHARS = 50_000;
const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr input li ol p pre strong table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: ["align", "checked", "class", "disabled", "href", "start", "title", "type"],
  RETURN_DOM_FRAGMENT: true,
};

const marked = new Marked({
  gfm: true,
  breaks: true,
  tokenizer: { html() {}, tag() {} },
  renderer: {
    image(token) {
      return this.link({ ...token, tokens: [{ type: "text", text: token.text || token.href }] });
    },
  },
});

let highlighter;

async function highlight(code, language) {
  const library = await (highlighter ??= import("../vendor/highlight.js").then(
    (module) => module.default,
    () => null,
  ));
  if (!library?.getLanguage(language) || code.textContent.length > HIGHLIGHTED_CHARS) return;
  const { value } = library.highlight(code.textContent, { language });
  code.replaceChildren(DOMPurify.sanitize(value, { ...ALLOWED, ALLOWED_TAGS: ["span"] }));
}

function finish(fragment) {
  for (const link of fragment.querySelectorAll("a")) {
    const href = link.getAttribute("href");
    const url = href && URL.canParse(href, BASE) && new URL(href.replace(/^\/(?=files\/)/, ""), BASE);
    if (["http:", "https:", "mailto:"].includes(url?.protocol)) {
      Object.assign(link, { href: url, target: "_blank", rel: "noopener noreferrer" });
    } else {
      link.replaceWith(...link.childNodes);
    }
  }
  for (const table of fragment.querySelectorAll("table")) {
    const scroller = h("div.scroller", { tabIndex: 0 });
    table.replaceWith(scroller);
    scroller.append(table);
  }
  for (const code of fragment.querySelectorAll("pre > code")) {
    const [pre, language] = [code.parentNode, code.className.replace("language-", "")];
    code.removeAttribute("class");
    const figure = h(
      "figure.code",
      {},
      h(
        "figcaption",
        {},
        language || "text",
        copyButton("Copy code", () => code.textContent),
      ),
    );
    pre.replaceWith(figure);
    figure.append(pre);
    if (language) highlight(code, language);
  }
  return fragment;
}

function blocksOf(text) {
  try {
    return marked.lexer(text).filter(({ type }) => !["space", "def"].includes(type));
  } catch {
    return [{ type: "code", text }]; // nested too deeply to parse
  }
}

/** An element whose `write(text)` draws again only the blocks that have changed. */
export function markdown(text) {
  const element = h("div.prose");
  const draw = (token) => h("div", {}, finish(DOMPurify.sanitize(marked.parser([token]), ALLOWED)));
  element.write = (now) => sync(element, blocksOf(now), (_, index) => index, draw);
  return element.write(text);
}
