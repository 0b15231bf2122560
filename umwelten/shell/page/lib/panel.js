// A panel that shows what a route gives, and asks again for as long as somebody looks at it.

import { h, observe, place } from "./dom.js";
import { repeat } from "./signal.js";

export const PANEL_SERVICES = ["shell:region", "shell:api", "shell:host"];

/** Run `work` every `ms` while the element is shown, and at once when it comes into view. */
export function whileShown(ctx, element, work, ms) {
  const isShown = () => !document.hidden && element.getClientRects().length > 0;
  const now = repeat(ctx, async () => isShown() && (await work()), ms);
  let wasShown = isShown();
  observe(ctx, new ResizeObserver(() => wasShown !== (wasShown = isShown()) && now()), element);
  return now;
}

/** `load()` gives data, and `draw(data, body)` is called when that has changed. Gives `refresh` and `redraw`. */
export function panel(ctx, view, { id, title, controls, load, draw, ms = 5000 }) {
  const [fault, body] = [h("p.notice.error", { hidden: true, role: "alert" }), h("div.body")];
  const heading = h("header", {}, h("h1", { tabIndex: -1 }, title), h("div.controls", {}, controls));
  const element = place(ctx, view, id, h("section.panel", { "aria-label": title }, heading, fault, body));
  let [data, drawn] = [];
  const redraw = () => data && draw(data, body);

  async function look() {
    try {
      data = await load();
      fault.hidden = true;
    } catch (error) {
      return Object.assign(fault, { hidden: Boolean(data && error.isPassing), textContent: error.message });
    }
    if (drawn !== (drawn = JSON.stringify(data))) redraw();
  }

  return { refresh: whileShown(ctx, element, look, ms), redraw };
}
