// Every session that the person may see, from any channel.

import { fill, h, sync } from "../lib/dom.js";
import { counted, dotted, moment } from "../lib/format.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { linkTo } from "../lib/place.js";
import { badge, empty, matches, searchBox } from "../lib/widgets.js";

const LISTED = 500;

const row = ({ sessionId, firstPrompt, type, messages, lastUsed }) =>
  h(
    "a.item",
    linkTo("session", sessionId),
    h(
      "span.text",
      {},
      h("span.title", {}, firstPrompt || sessionId),
      h("span.muted", {}, dotted(moment(lastUsed), messages && counted(messages, "message"))),
    ),
    type && badge(String(type)),
  );

export default {
  name: "sessions",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const [box, list] = [searchBox("Filter sessions", () => redraw()), h("div.list")];

    function draw({ sessions, total }, body) {
      const found = sessions.filter((each) => matches(box, each.firstPrompt, each.sessionId, each.type));
      const none = total
        ? empty("No session matches")
        : empty("No sessions yet", "Conversations from every channel are listed here.");
      const more = total > sessions.length && h("p.muted", {}, `These are the latest ${sessions.length} of ${total}.`);
      fill(body, found.length ? sync(list, found, (each) => each.sessionId, row) : none, more);
    }

    const load = () => view.get("shell:api").get(`api/sessions?limit=${LISTED}`);
    const { redraw } = panel(ctx, view, { id: "sessions", title: "Sessions", controls: box, load, draw, ms: 10_000 });
  },
};
