// The history of this Habitat and its projects: search it, read it, digest it, ask about it, and promote what it teaches.

import { withQuery } from "../lib/api.js";
import { fill, h, sync } from "../lib/dom.js";
import { asking, promoting, sessionDetails } from "../lib/exploring.js";
import { counted, dotted, moment } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { acting, badge, empty, searchBox } from "../lib/widgets.js";

const TYPING_MS = 200;
const ASKED_AT_MOST = 10;

/** The server counts in code points. */
function snippet({ text, matches }) {
  const [signs, parts] = [[...text], []];
  let position = 0;
  for (const [start, end] of matches) {
    if (start < position) continue;
    parts.push(signs.slice(position, start).join(""), h("mark", {}, signs.slice(start, end).join("")));
    position = end;
  }
  return h("span.clamped", {}, parts, signs.slice(position).join(""));
}

/** A row whose inside is made when it is first opened. */
function opening(summary, inside) {
  const holder = h("div.inside");
  const ontoggle = ({ target }) => target === element && element.open && !holder.firstChild && fill(holder, inside());
  const element = h("details", { ontoggle }, h("summary.item", {}, summary), holder);
  return element;
}

const titled = (title, about, ...more) =>
  h("span.text", {}, h("span.title", {}, title), h("span.muted", {}, about), more);

export default {
  name: "history",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const api = view.get("shell:api");
    const [sessions, saved, proposed, together] = [h("div.list"), h("div.list"), h("div.list"), h("div.list")];
    let [timer, targets] = [undefined, []];
    const box = searchBox("Search history", () => (clearTimeout(timer), (timer = setTimeout(refresh, TYPING_MS))));
    ctx.effect(() => () => clearTimeout(timer));

    function sessionRow(session) {
      const { id, title, first_prompt, project, ended, messages, source, snippets = [] } = session;
      const about = dotted(ended && moment(ended), project?.split("/").pop(), counted(messages, "message"));
      const found = snippets.filter(({ kind }) => kind !== "title");
      const summary = [titled(title || first_prompt || id, about, found.slice(0, 2).map(snippet)), badge(source)];
      return opening(summary, () => sessionDetails(api, id, found[0]?.message ?? 0, targets));
    }

    function savedRow({ name, project, sessions, missing }) {
      const about = dotted(counted(sessions.length, "session"), missing.length && `${missing.length} not here`);
      const ids = sessions.map(({ id }) => id);
      return opening(titled(name, about), () => [
        ids.length > 0 && asking(api, project, ids, targets),
        ids.length > 0 && h("div.list", {}, sessions.map(sessionRow)),
      ]);
    }

    function togetherRow({ query, ids, project }) {
      const name = h("input", { value: query, "aria-label": "Name of the Exploration", required: true });
      const save = acting(() =>
        api.post("api/history/explorations", { project, name: name.value, sessions: ids }).then(refresh),
      );
      return opening(
        titled(`The best ${ids.length} together`, "Ask about them, or save them as an Exploration"),
        () => [
          asking(api, project, ids, targets),
          h("form.row", { onsubmit: save }, name, h("button", { type: "submit" }, "Save")),
        ],
      );
    }

    function proposalRow({ id, title, target, text, date, project }) {
      const discard = acting(() => api.post("api/history/discard", { project, proposal: id }).then(refresh));
      return opening(
        [titled(title, dotted(date && moment(date), project.split("/").pop())), badge(target, "warn")],
        () => [
          markdown(text),
          api.isDirect && promoting(api, { project, proposal: id, target }, targets, refresh),
          api.isDirect && h("div.row", {}, h("button", { onclick: discard }, "Discard")),
        ],
      );
    }

    async function load() {
      const query = box.value.trim();
      const [found, kept] = await Promise.all([
        api.get(withQuery("api/history", { q: query })),
        api.get("api/history/knowledge"),
      ]);
      // A score sinks with every second, and a row that is drawn again would close.
      return { ...kept, query, found: found.sessions.map(({ score, ...rest }) => rest) };
    }

    function draw({ query, found, explorations, proposals, ...kept }, body) {
      targets = kept.targets;
      const section = (title, list, items, keyOf, row) =>
        items.length > 0 && [h("h2", {}, title), sync(list, items, keyOf, row)];
      const project = kept.projects.findLast((each) => `${found[0]?.project}/`.startsWith(`${each}/`)) ?? "";
      const best = { query, project, ids: found.slice(0, ASKED_AT_MOST).map(({ id }) => id) };
      const none = query
        ? empty("No session matches")
        : empty(
            "No history yet",
            "This Habitat's sessions, and those of coding agents in its projects, are found here.",
          );
      const saves = section("Explorations", saved, explorations, (each) => each.project + each.name, savedRow);
      fill(
        body,
        !query && section("Proposals", proposed, proposals, (each) => each.project + each.id, proposalRow),
        !query && saves,
        found[0]?.missing?.length > 0 && h("p.notice", {}, "No session has every word. These have most of them."),
        query && found.length > 1 && api.isDirect && sync(together, [best], () => "", togetherRow),
        section(query ? "Found" : "Sessions", sessions, found, ({ path, id }) => path + id, sessionRow) || none,
        query && saves,
      );
    }

    const { refresh } = panel(ctx, view, { id: "history", title: "History", controls: box, load, draw, ms: 15_000 });
  },
};
