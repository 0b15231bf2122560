// Where this page is, what it remembers, and the routes in its address.

export const SHELL = new URL("../", import.meta.url);
/** The server's root, which may have a path behind a proxy. */
export const BASE = new URL("../", SHELL);
/** `whole`, `solo` for one Component, or `app` inside a host of MCP Apps. */
export const MODE = document.documentElement.dataset.mode;

/** A browser may refuse storage, above all in a frame. Values then last as long as the page. */
function storage(kind) {
  const [held, keyOf] = [new Map(), (name) => `umwelten ${BASE.pathname} ${name}`];
  return {
    get(name) {
      try {
        return held.has(name) ? held.get(name) : window[kind].getItem(keyOf(name));
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        value ? window[kind].setItem(keyOf(name), value) : window[kind].removeItem(keyOf(name));
        held.delete(name);
      } catch {
        held.set(name, value);
      }
    },
  };
}

export const kept = storage("localStorage");
export const keptInTab = storage("sessionStorage");

/** `#/tasks/123` is `["tasks", "123"]`. */
export function route() {
  const [name, ...rest] = location.hash.replace(/^#\/?/, "").split("/");
  try {
    return [name || "chat", decodeURIComponent(rest.join("/"))];
  } catch {
    return [name, rest.join("/")];
  }
}

export const hashOf = (name, id) => `#/${name}${id ? `/${encodeURIComponent(id)}` : ""}`;

/** A link's attributes. A Component that is shown alone links to the whole Shell. */
export const linkTo = (name, id) =>
  MODE === "whole" ? { href: hashOf(name, id) } : { href: SHELL + hashOf(name, id), target: "_blank" };

/** `crypto.randomUUID` is missing on a page that came over plain HTTP from another machine. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
