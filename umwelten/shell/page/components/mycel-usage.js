// A Client's own Balance, usage and entries at Mycel. Its key can read these, and buy nothing.

import { barChart, daysUpTo } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { download } from "../lib/files.js";
import { count, moment, money } from "../lib/format.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { acting, choice, empty, figures, tile } from "../lib/widgets.js";

// Books are shown to the micro-dollar, or a small Charge would leave a Balance looking the same.
const EXACT = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumFractionDigits: 6 });
const signed = (micros) => `${micros < 0 ? "\u2212" : ""}${EXACT.format(Math.abs(micros) / 1e6)}`;

function by(heading, rows, nameOf) {
  const cells = (each) => [
    nameOf(each),
    count(each.requests),
    count(each.prompt_tokens + each.completion_tokens),
    money(each.charge),
  ];
  return figures(
    [heading, "Requests", "Tokens", "Charged"],
    rows
      .toSorted((a, b) => b.charge - a.charge)
      .slice(0, 50)
      .map(cells),
  );
}

function signInForm(api) {
  const input = h("input.grow", {
    type: "password",
    required: true,
    "aria-label": "Client key",
    placeholder: "Client key",
  });
  const fault = h("p.error", { role: "alert" });
  const onsubmit = acting(async () => {
    const token = input.value.trim();
    const { user } = /^[ -~]+$/.test(token) ? await api.get("shell/manifest.json", { token }) : {};
    if (user?.isClient) return api.signIn(token);
    fault.textContent = "That is no Client's key. An Application's key does not open this.";
  });
  const hint = h("p.muted", {}, "The operator makes one with ", h("code", {}, "umwelten mycel client key"), ".");
  return [h("form.row", { onsubmit }, input, h("button.primary", { type: "submit" }, "Sign in")), fault, hint];
}

export default {
  name: "mycel-usage",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const [api, { user }] = [view.get("shell:api"), view.get("shell:host").value];
    const id = "mycel-usage";
    if (!user.isClient)
      return void panel(ctx, view, {
        id,
        title: "Your usage",
        load: () => ({}),
        draw: (_, body) => fill(body, signInForm(api)),
      });
    let days = 30;

    function draw({ total, byDay, grants, entries, ...usage }, body) {
      const bars = daysUpTo(usage.today, usage.days, (day) => byDay.find((each) => each.day === day)?.charge ?? 0);
      const entry = (each) => [
        `${moment(each.time)}: ${each.model ?? (each.note || each.kind)}`,
        signed(each.amount),
        signed(each.balance),
      ];
      const left = Object.entries(grants).map(([account, micros]) => [account, signed(micros)]);
      fill(
        body,
        h(
          "div.tiles",
          {},
          tile("Balance", signed(usage.balance)),
          usage.creditLimit > 0 && tile("Credit Limit", money(usage.creditLimit)),
          tile("Charged", money(total.charge)),
          tile("Requests", count(total.requests)),
        ),
        total.requests
          ? [
              barChart("Charges by day", bars, money),
              by("Model", usage.byModel, (each) => each.model),
              by("Application", usage.byApplication, (each) => each.application),
              by("End User", usage.byUser, (each) => `${each.user} (${each.application})`),
            ]
          : empty(`Nothing was bought in these ${usage.days} days`),
        left.length > 0 && figures(["Grant", "Left"], left.slice(0, 200)),
        entries.length > 0 && figures(["Latest entries", "Amount", "Its account's Balance"], entries.map(entry)),
      );
    }

    const controls = [
      choice("Period", { 7: "7 days", 30: "30 days", 90: "90 days" }, days, (value) => ((days = value), refresh())),
      h(
        "button",
        { onclick: acting(() => download(api, `client/statement.csv?days=${days}`, "statement.csv")) },
        "Statement",
      ),
      h("button", { onclick: () => api.signIn(null) }, "Sign out"),
    ];
    const load = () => api.get(`client/usage?days=${days}`);
    const { refresh } = panel(ctx, view, { id, title: `Usage of ${user.name}`, controls, load, draw, ms: 15_000 });
  },
};
