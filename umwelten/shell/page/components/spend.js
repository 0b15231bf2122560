// What was spent, day by day and by model. An operator sees everybody's.

import { barChart, daysUpTo } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { count, counted, money, nameOf } from "../lib/format.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { choice, empty, figures, tile } from "../lib/widgets.js";

const barsOf = ({ days, today, byDay }, field) => daysUpTo(today, days, (day) => byDay[day]?.[field] ?? 0);

function table(heading, totals) {
  const sorted = Object.entries(totals).sort(
    ([, a], [, b]) => b.costMicros - a.costMicros || b.totalTokens - a.totalTokens,
  );
  const cells = ([name, each]) => [
    nameOf(name) || "(nobody)",
    count(each.requests),
    count(each.totalTokens),
    money(each.costMicros),
  ];
  return figures([heading, "Requests", "Tokens", "Cost"], sorted.map(cells));
}

export default {
  name: "spend",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    let [days, measure] = [30];
    const measures = choice(
      "Measure",
      { costMicros: "Cost", totalTokens: "Tokens" },
      "",
      (value) => ((measure = value), redraw()),
    );
    const top = h("div.row", {}, h("h2.grow", {}, "By day"), measures);

    function draw(usage, body) {
      if (!usage.requests)
        return fill(
          body,
          empty(
            `Nothing was spent in these ${usage.days} days`,
            "Each model call is counted here, with its tokens and cost.",
          ),
        );
      const field = measure ?? (usage.costMicros ? "costMicros" : "totalTokens");
      const unpriced = usage.unpricedRequests;
      measures.show(field);
      fill(
        body,
        h(
          "div.tiles",
          {},
          tile("Cost", money(usage.costMicros)),
          tile("Tokens", count(usage.totalTokens)),
          tile("Requests", count(usage.requests)),
        ),
        unpriced > 0 && h("p.muted", {}, `The cost leaves out ${counted(unpriced, "request")} whose price is unknown.`),
        top,
        barChart("Spend by day", barsOf(usage, field), field === "costMicros" ? money : count),
        table("Model", usage.byModel),
        Object.keys(usage.byUser).length > 1 && table("User", usage.byUser),
      );
    }

    const controls = choice(
      "Period",
      { 7: "7 days", 30: "30 days", 90: "90 days" },
      days,
      (value) => ((days = value), refresh()),
    );
    const load = () => view.get("shell:api").get(`api/usage?days=${days}`);
    const { refresh, redraw } = panel(ctx, view, { id: "spend", title: "Spend", controls, load, draw, ms: 30_000 });
  },
};
