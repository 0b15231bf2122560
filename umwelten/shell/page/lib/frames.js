// Showing pages that others wrote, where they cannot act as the person who is signed in.

import { fill, h } from "./dom.js";
import { BASE, MODE, SHELL } from "./place.js";
import { theme } from "./theme.js";

const MOST_PIXELS = 800;

const fit = (frame, height) => {
  if (Number.isFinite(height)) frame.style.height = `${Math.max(40, Math.min(height, MOST_PIXELS))}px`;
};

const refused = (reason) => h("p.notice.error", { role: "alert" }, `It is refused, because ${reason}`);

/** HTML, in a frame without an origin. */
export function framedHtml(html, title) {
  if (MODE === "app") return h("p.muted", {}, `Open the Shell to see ${title}.`);
  const frame = h("iframe.written", {
    title,
    sandbox: "allow-scripts allow-forms allow-popups",
    src: `${SHELL}frame.html`,
  });
  const hear = ({ source, data }) => {
    if (!frame.isConnected) removeEventListener("message", hear);
    else if (source === frame.contentWindow) fit(frame, data?.height);
  };
  const give = () => (addEventListener("message", hear), frame.contentWindow.postMessage({ html }, "*"));
  frame.addEventListener("load", give, { once: true });
  return frame;
}

/**
 * A page of another origin. It keeps that origin, so it must never get to ours. Its frame is inside one of our own,
 * whose policy lets it go nowhere else, by a redirect or by script.
 */
export function framedPage(address, title, token) {
  const url = URL.canParse(address) && new URL(address);
  if (!["http:", "https:"].includes(url.protocol)) return refused("it is not an http or https URL");
  if (url.origin === BASE.origin) return refused("it has this Shell's own origin, where it could act as you");
  const wrapper = h("iframe.projected", { title, srcdoc: "<!doctype html><body style='margin:0;overflow:hidden'>" });
  const element = h("div", {}, wrapper);
  wrapper.onload = () => {
    const { contentDocument: inner, contentWindow: middle } = wrapper;
    const sandbox = "allow-scripts allow-same-origin allow-forms allow-popups";
    const frame = h("iframe", { title, sandbox, src: url, style: { border: 0, width: "100%", height: "100vh" } });
    inner.documentElement.style.colorScheme = theme();
    inner.head.append(h("meta", { httpEquiv: "content-security-policy", content: `frame-src ${url.origin}` }));
    inner.addEventListener("securitypolicyviolation", () => fill(element, refused(`it tried to leave ${url.origin}`)));
    middle.addEventListener("message", ({ source, origin, data }) => {
      if (source !== frame.contentWindow || origin !== url.origin || data?.type !== "shell:solo") return;
      fit(wrapper, data.height);
      inner.documentElement.style.colorScheme = theme();
      source.postMessage({ type: "shell:host", token, theme: theme() }, url.origin);
    });
    inner.body.append(frame);
  };
  return element;
}

/** A UI Resource is HTML, or the URL of a page. */
export const framedResource = ({ uri, mimeType, text }) =>
  mimeType.startsWith("text/uri-list") ? framedPage(text.trim(), uri) : framedHtml(text, uri);
