// The runs of this Habitat's suites: how far each is, its leaderboard, what has changed, and its whole report.

import { withQuery } from "../lib/api.js";
import { fill, h, sync } from "../lib/dom.js";
import { save } from "../lib/files.js";
import { counted, dotted, moment, money } from "../lib/format.js";
import { framedHtml } from "../lib/frames.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { acting, badge, empty } from "../lib/widgets.js";

const STATES = { running: ["Running", "busy"], interrupted: ["Interrupted", "warn"], stopped: ["Stopped", "warn"] };

const percent = (share) => `${(share * 100).toFixed(1)}%`;

function stateOf({ state, headlines, threshold }) {
  if (STATES[state]) return badge(...STATES[state]);
  if (headlines.some(({ errored }) => errored)) return badge("Errors", "bad");
  if (headlines.some(({ score }) => score < threshold)) return badge("Below its threshold", "bad");
  return headlines[0]?.score == null ? badge("Not scored") : badge(percent(headlines[0].score), "good");
}

function standing({ model, score, low, high, unscored, errored }) {
  const gaps = dotted(unscored && `${unscored} unscored`, errored && `${errored} errored`);
  const range = score != null && `${percent(low)} to ${percent(high)}`;
  return h(
    "div.row.standing",
    {},
    h("span.title", {}, model),
    score != null && [h("meter", { value: score, "aria-label": model }), h("span.strong", {}, percent(score))],
    h("span.muted", {}, dotted(range, gaps)),
  );
}

export default {
  name: "evaluations",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const [api, list] = [view.get("shell:api"), h("div.list")];

    function inside({ path, suite, number, state, stop_reason, note, headlines }) {
      const [since, framed, title] = [h("div.inside-rows"), h("div.inside-rows"), `${suite}-${number}`];
      const page = async () => (await api.get(withQuery("api/evaluations/report", { path }))).html;
      const button = (label, work) => h("button", { onclick: acting(work) }, label);
      const tell = (found) => found.summary.map((line) => h(found.hasRegressed ? "p.notice.error" : "p", {}, line));
      if (state === "finished")
        api.get(withQuery("api/evaluations/comparison", { path })).then(
          (found) => found.title && fill(since, h("p.muted", {}, found.title), tell(found)),
          (error) => fill(since, h("p.notice.error", {}, error.message)),
        );
      const actions = api.isDirect && [
        button("Show the report", async () => fill(framed, framedHtml(await page(), title))),
        button("Download it", async () => save(new Blob([await page()], { type: "text/html" }), `${title}.html`)),
        state === "running" && button("Cancel", () => api.post(withQuery("api/evaluations/cancel", { path }))),
      ];
      return h(
        "div.inside-rows",
        {},
        note && h("p.muted", {}, note),
        stop_reason && h("p.notice", {}, `It is unfinished: ${stop_reason}.`),
        headlines.map(standing),
        since,
        h("div.row", {}, actions),
        framed,
      );
    }

    /** It stays open while its run goes on. */
    function row(first) {
      const [summary, holder] = [h("summary.item"), h("div.inside")];
      let [run, drawn] = [first];
      const drawInside = () =>
        element.open && drawn !== (drawn = run.state + run.headlines.length) && fill(holder, inside(run));
      const element = h("details", { ontoggle: drawInside }, summary, holder);
      element.update = (now) => {
        const { suite, number, started_at, cases, models, done, total, dollars, id } = (run = now);
        const size =
          done < total
            ? `${done} of ${total} results`
            : `${counted(cases, "case")}, ${counted(models.length, "model")}`;
        const about = dotted(moment(started_at), size, id && dollars && money(dollars * 1e6));
        const title = h("span.title", {}, number ? `${suite}, run ${number}` : suite);
        fill(summary, h("span.text", {}, title, h("span.muted", {}, about)), stateOf(run));
        drawInside();
      };
      element.update(first);
      return element;
    }

    function draw({ runs }, body) {
      const none = empty(
        "No evaluations",
        "Run a suite with ",
        h("code", {}, "umwelten eval run SUITE -w FOLDER"),
        ".",
      );
      fill(body, runs.length ? sync(list, runs, ({ path }) => path, row) : none);
    }

    panel(ctx, view, {
      id: "evaluations",
      title: "Evaluations",
      load: () => api.get("api/evaluations"),
      draw,
      ms: 2000,
    });
  },
};
