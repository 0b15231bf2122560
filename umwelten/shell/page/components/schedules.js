// What runs by the clock, when it runs next, and how it last went.

import { fill, h } from "../lib/dom.js";
import { dotted, moment } from "../lib/format.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { linkTo } from "../lib/place.js";
import { badge, empty, stateBadge } from "../lib/widgets.js";

function row({ name, cron, timezone, prompt, tool, next, last }) {
  const coming = next && `Next: ${moment(next, { timeZoneName: "short" })}`;
  const times = dotted(coming, last ? `Last: ${moment(last.time)}` : "Not run yet");
  const text = [
    h("span.title", {}, name, " ", h("span.muted", {}, h("code", {}, cron), " ", timezone)),
    h("span.clamped", {}, prompt ?? ["Calls ", h("code", {}, tool)]),
    h("span.muted", {}, times),
  ];
  const state = !next ? badge("Off") : last && stateBadge(last.state);
  return h(last ? "a.item" : "div.item", last ? linkTo("tasks", last.taskId) : {}, h("span.text", {}, text), state);
}

function draw({ schedules, problems }, body) {
  const none = empty("No schedules", "Add one under ", h("code", {}, "schedules"), " in config.json.");
  fill(
    body,
    problems.map((each) => h("p.notice.error", {}, each)),
    schedules.length ? h("div.list", {}, schedules.map(row)) : none,
  );
}

export default {
  name: "schedules",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    panel(ctx, view, {
      id: "schedules",
      title: "Schedules",
      load: () => view.get("shell:api").get("api/schedules"),
      draw,
    });
  },
};
