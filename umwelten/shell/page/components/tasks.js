// Tasks, each of which opens to its steps, their time and cost, and whatever it is asking.

import { withQuery } from "../lib/api.js";
import { approvalCard } from "../lib/approval.js";
import { fill, h, listen, sync } from "../lib/dom.js";
import { dotted, duration, moment, money, nameOf, spent } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { linkTo, route } from "../lib/place.js";
import { timeline } from "../lib/timeline.js";
import { acting, choice, empty, facts, stateBadge } from "../lib/widgets.js";

const FILTERS = { "": "All", working: "Working", "input-required": "Needs you", failed: "Failed" };

const secondsOf = (task, now) => (new Date(task.ended_at ?? now) - new Date(task.created_at)) / 1000;
const costOf = ({ cost }) => cost && cost.prompt_micros + cost.completion_micros;

function summaryOf(task) {
  const used = spent({ tokens: task.token_usage.total, costMicros: costOf(task) });
  const about = dotted(moment(task.created_at), task.channel, task.ended_at && duration(secondsOf(task)), used);
  const title = task.prompt.slice(0, 200) || task.steps[0]?.name || task.id;
  return [h("span.text", {}, h("span.title", {}, title), h("span.muted", {}, about)), stateBadge(task.state)];
}

function detailsOf(api, task, { steps, now, temporalUrl }, act) {
  const stop = !task.ended_at && api.isDirect && h("button", { onclick: acting(() => act("cancel")) }, "Stop");
  return [
    task.error && h("p.notice.error", {}, task.error),
    task.waiting_for && !task.approvals.length && h("p.notice", {}, `Waiting for ${task.waiting_for}`),
    api.isDirect && task.approvals.map((approval) => approvalCard(api, approval, act)),
    steps.length > 0 && timeline(steps, secondsOf(task, now)),
    facts([
      [
        "Answer",
        task.answer && h("span.clamped", {}, markdown(task.answer.slice(0, 1000)).querySelector("div")?.textContent),
      ],
      ["Model", task.model],
      ["Cost", task.token_usage.total > 0 && money(costOf(task))],
      ["User", nameOf(task.user_id)],
      ["Run", task.run_id],
      ["Task", h("code", {}, task.id)],
    ]),
    h(
      "div.row.links",
      {},
      h("a", linkTo("session", task.session_id), "Open the session"),
      task.parent_task_id && h("a", linkTo("tasks", task.parent_task_id), "Parent Task"),
      temporalUrl && h("a", { href: temporalUrl, target: "_blank", rel: "noreferrer" }, "Open in Temporal"),
      h("span.grow"),
      stop,
    ),
  ];
}

export default {
  name: "tasks",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const [api, list] = [view.get("shell:api"), h("div.list")];
    const named = () => (route()[0] === "tasks" && route()[1]) || undefined;
    const opened = new Set([named()]);
    let [state, sought] = [undefined, named()];

    function row(task) {
      const [summary, inside] = [h("summary.item"), h("div.inside")];
      const ontoggle = () =>
        element.open !== opened.has(task.id) && (opened[element.open ? "add" : "delete"](task.id), refresh());
      const element = h("details", { ontoggle, "data-id": task.id }, summary, inside);
      const act = (verb, body) => api.post(`api/tasks/${task.id}/${verb}`, body).finally(refresh);
      element.update = (now) => {
        fill(summary, summaryOf(now));
        if (now.timeline) fill(inside, detailsOf(api, now, now.timeline, act));
        if (opened.has(task.id)) element.open = true;
      };
      element.update(task);
      return element;
    }

    async function load() {
      const { tasks, total } = await api.get(withQuery("api/tasks", { state }));
      if (named() && !state && !tasks.some(({ id }) => id === named()))
        tasks.unshift(await api.get(`api/tasks/${encodeURIComponent(named())}`));
      for (const task of tasks.filter(({ id }) => opened.has(id))) {
        task.timeline = await api.get(`api/tasks/${task.id}/timeline`);
        if (task.state !== "working") task.timeline.now = task.changed_at; // so that buttons stay still under a finger
      }
      return { tasks, total, sought };
    }

    function draw({ tasks, total }, body) {
      const none = state
        ? empty("No Task is in this state")
        : empty("No Tasks yet", "Each message becomes a Task, with a timeline of its steps.");
      const more = total > tasks.length && h("p.muted", {}, `These are the latest ${tasks.length} of ${total}.`);
      fill(body, tasks.length ? sync(list, tasks, ({ id }) => id, row) : none, more);
      [...list.children].find(({ dataset }) => dataset.id === sought)?.scrollIntoView({ block: "nearest" });
      sought = undefined;
    }

    const controls = choice("State", FILTERS, "", (value) => ((state = value || undefined), refresh()));
    const { refresh } = panel(ctx, view, { id: "tasks", title: "Tasks", controls, load, draw, ms: 3000 });
    listen(ctx, window, "hashchange", () => {
      if (!named()) return;
      [state, sought] = [undefined, named()];
      opened.add(sought);
      controls.show("");
      refresh();
    });
  },
};
