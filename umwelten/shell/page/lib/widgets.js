// Small parts that several panels use.

import { h } from "./dom.js";
import { icon } from "./icons.js";

const STATES = {
  submitted: ["Queued", "idle"],
  working: ["Working", "busy"],
  "input-required": ["Needs you", "warn"],
  completed: ["Done", "good"],
  failed: ["Failed", "bad"],
  canceled: ["Stopped", "idle"],
};

export const badge = (text, tone = "idle") => h(`span.badge.${tone}`, {}, text);

export const stateBadge = (state) => badge(...(STATES[state] ?? [state]));

export const empty = (title, ...hint) => h("div.empty", {}, h("p.strong", {}, title), h("p.muted", {}, hint));

export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

export const tile = (name, value) => h("div.tile", {}, h("span.muted", {}, name), h("span.big", {}, value));

/** A table whose first column names each row. */
export function figures(titles, rows) {
  const line = (tag, texts) => h("tr", {}, ...texts.map((text) => h(tag, {}, text)));
  return h(
    "table.figures",
    {},
    h("thead", {}, line("th", titles)),
    h("tbody", {}, ...rows.map((row) => line("td", row))),
  );
}

/** Say why something that a person asked for did not happen. */
export function complain(error) {
  document.querySelector(".toast")?.remove();
  const toast = h("p.toast", { role: "alert", onclick: () => toast.remove() }, error.message);
  document.body.append(toast);
  setTimeout(() => toast.remove(), 8000);
}

/** A click handler that runs once at a time, and shows its failure. */
export function acting(work) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    await (async () => work(event))().catch(complain);
    isBusy = false;
  };
}

export const iconButton = (name, label, work) =>
  h("button.quiet.square", { title: label, "aria-label": label, onclick: acting(work) }, icon(name));

export function copyButton(label, textOf) {
  const button = iconButton("copy", label, async () => {
    if (!navigator.clipboard) throw new Error("A browser allows copying only over HTTPS, or on localhost");
    await navigator.clipboard.writeText(textOf());
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}

/** One choice among a few. `options` maps each value to its label. */
export function choice(label, options, chosen, onChoose) {
  const buttons = Object.entries(options).map(([value, text]) =>
    h("button", { value, onclick: () => (group.show(value), onChoose(value)) }, text),
  );
  const group = h("div.choice", { role: "group", "aria-label": label }, buttons);
  group.show = (value) => buttons.forEach((each) => each.setAttribute("aria-pressed", each.value === String(value)));
  group.show(chosen);
  return group;
}

export const searchBox = (label, oninput) =>
  h("input", { type: "search", placeholder: label, "aria-label": label, oninput });

export const matches = (box, ...texts) =>
  box.value
    .toLowerCase()
    .split(/\s+/)
    .every((word) => texts.join(" ").toLowerCase().includes(word));
