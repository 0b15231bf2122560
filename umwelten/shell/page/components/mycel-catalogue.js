// The models that can be bought from Mycel now.

import { fill, h } from "../lib/dom.js";
import { count, dotted, money } from "../lib/format.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { badge, empty } from "../lib/widgets.js";

function row({ id, pricing, highest_pricing, capabilities, guarantees, context_length }) {
  const varies = Object.keys(pricing).some((part) => pricing[part] !== highest_pricing[part]);
  const price = `${varies ? "From " : ""}${money(pricing.prompt * 1e6)} in, ${money(pricing.completion * 1e6)} out`;
  const about = dotted(
    `${price}, for a million tokens`,
    context_length && `${count(context_length)} tokens of context`,
  );
  const text = [h("span.title", {}, id), h("span", {}, about), h("span.muted", {}, capabilities.join(", "))];
  return h(
    "div.item.wrapping",
    {},
    h("span.text", {}, text),
    guarantees.map((each) => badge(each, "good")),
  );
}

function draw({ data }, body) {
  const none = empty("Nothing is on offer", "A model is listed while one of its Suppliers can be reached.");
  fill(body, data.length ? h("div.list", {}, data.map(row)) : none);
}

export default {
  name: "mycel-catalogue",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const load = () => view.get("shell:api").get("v1/models");
    panel(ctx, view, { id: "mycel-catalogue", title: "Catalogue", load, draw });
  },
};
