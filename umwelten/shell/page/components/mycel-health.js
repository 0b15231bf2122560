// Whether Mycel can take requests.

import { fill, h } from "../lib/dom.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { BASE } from "../lib/place.js";
import { badge, facts } from "../lib/widgets.js";

const PARTS = { store: "The books", temporal: "Temporal" };

async function load() {
  const response = await fetch(new URL("health", BASE)).catch(() => {});
  return (await response?.json().catch(() => {})) ?? { status: "unreachable" };
}

function draw(health, body) {
  const parts = Object.entries(PARTS).map(([key, name]) => [name, health[key]]);
  const state = health.status === "ok" ? badge("Taking requests", "good") : badge(health.status, "bad");
  fill(body, facts([["Health", state], ...parts, ["OpenAI base URL", h("code", {}, `${BASE}v1`)]]));
}

export default {
  name: "mycel-health",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    panel(ctx, view, { id: "mycel-health", title: "Mycel", load, draw });
  },
};
