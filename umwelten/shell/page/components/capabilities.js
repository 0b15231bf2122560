// The agents, skills and tools that this person's turns have.

import { fill, h } from "../lib/dom.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { badge, matches, searchBox } from "../lib/widgets.js";

const item = (name, about, ...badges) =>
  h(
    "div.item",
    {},
    h("span.text", {}, h("code.title", {}, name), about && h("span.muted.clamped", { title: about }, about)),
    badges,
  );

const KINDS = [
  [
    "agents",
    "Agents",
    "None yet. Ask the agent to add one for a project.",
    (each) => item(each.id, each.name !== each.id && each.name, each.kind && badge(each.kind)),
  ],
  [
    "skills",
    "Skills",
    "None yet. A skill is a folder in skills/ with a SKILL.md.",
    (each) => item(each.name, each.description),
  ],
  ["tools", "Tools", "None.", (each) => item(each.name, each.description, each.asks && badge("Asks first", "warn"))],
];

export default {
  name: "capabilities",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const box = searchBox("Filter", () => redraw());

    function draw(habitat, body) {
      const sections = KINDS.map(([key, title, none, make]) => {
        const found = habitat[key].filter((each) => matches(box, each.id, each.name, each.description));
        found.sort((a, b) => (a.id ?? a.name).localeCompare(b.id ?? b.name));
        const list = found.length
          ? h("div.list", {}, found.map(make))
          : h("p.muted", {}, habitat[key].length ? "None matches." : none);
        return [h("h2", {}, title, " ", h("span.muted", {}, found.length)), list];
      });
      fill(body, sections);
    }

    const load = () => view.get("shell:api").get("api/habitat");
    const { redraw } = panel(ctx, view, {
      id: "capabilities",
      title: "Capabilities",
      controls: box,
      load,
      draw,
      ms: 10_000,
    });
  },
};
