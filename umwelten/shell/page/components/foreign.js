// Another Habitat's Component, in a frame. The server finds its page over MCP.

import { fill, h, place } from "../lib/dom.js";
import { framedPage } from "../lib/frames.js";
import { PANEL_SERVICES, whileShown } from "../lib/panel.js";

const RETRY_MS = 15_000;

export default {
  name: "foreign",
  inject: PANEL_SERVICES,
  apply(ctx, view, { name, title }) {
    const body = h("div", {}, h("p.muted", {}, "Connecting…"));
    const element = place(
      ctx,
      view,
      `foreign:${name}`,
      h("section.shell-card.foreign", { "aria-label": title }, h("h2", {}, title), body),
    );
    let isFramed = false;

    async function look() {
      if (isFramed) return;
      const { url, token, problem } = await view
        .get("shell:api")
        .get(`api/shell/foreign/${name}`)
        .catch((error) => ({ problem: error.message }));
      isFramed = !problem;
      fill(body, problem ? h("p.notice.error", { role: "alert" }, problem) : framedPage(url, title, token));
    }

    whileShown(ctx, element, look, RETRY_MS);
  },
};
