// What can be done with Source Sessions: reading one, its digest, a question, and a promotion with its diff.

import { withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { markdown } from "./markdown.js";
import { acting, choice } from "./widgets.js";

const PAGE = 30;
const SPEAKERS = { user: "User", assistant: "Assistant", system: "Summary" };

const fault = (error) => h("p.notice.error", {}, error.message);

const folded = (label, text) =>
  h("details", {}, h("summary.muted.title", {}, `${label}: ${text.slice(0, 200)}`), h("pre", { tabIndex: 0 }, text));

function said({ index, role, text, calls = [], tool, is_error }) {
  if (role === "tool") return folded(`${is_error ? "Error" : "Result"} of ${tool ?? "a tool"}`, text);
  return h(
    `div.turn.${role}`,
    {},
    h("p.muted", {}, `${SPEAKERS[role]} #${index}`),
    text && (role === "user" ? h("p.typed", {}, text) : markdown(text)),
    calls.map((call) => folded(call.name, call.arguments)),
  );
}

/** A text or a proposal, a choice of target, and the diff. Only the diff that is shown can be written. */
export function promoting(api, lesson, targets, onDone) {
  const [outcome, options] = [h("div.inside-rows"), targets.map((each) => h("option", { value: each }, each))];
  const text =
    !lesson.proposal && h("textarea", { value: lesson.text, rows: 4, "aria-label": "Lesson", oninput: plan });
  const title = h("input", { placeholder: "Title", "aria-label": "Title", oninput: plan });
  const target = h("select", { "aria-label": "Target", onchange: plan }, options);
  target.value = lesson.target ?? "";
  let asked = 0;

  async function plan() {
    const turn = ++asked;
    const body = { ...lesson, ...(text && { text: text.value }), target: target.value || null, title: title.value };
    const change = await api.post("api/history/promote", body).catch((error) => ({ error }));
    if (turn !== asked) return;
    if (change.error) return fill(outcome, fault(change.error));
    target.value = change.target;
    const status = h("div.inside-rows");
    const write = acting(async () => {
      if (change.gate) fill(status, h("p.muted", {}, `Running ${change.gate} without the change and with it…`));
      try {
        await api.get("api/history/promote", { body: { ...body, accept: change.version }, signal: null });
      } catch (error) {
        return fill(status, fault(error));
      }
      fill(outcome, h("p.notice", { role: "status" }, `Wrote ${change.path}.`));
      onDone?.();
    });
    const lines = change.diff.split("\n").map((line) => h(line.startsWith("+") ? "ins" : "span", {}, `${line}\n`));
    if (!change.diff) return fill(outcome, h("p.muted", {}, `${change.path} has this already.`));
    const button = h("button.primary", { onclick: write }, `Write ${change.path}`);
    fill(
      outcome,
      h("pre.diff", { tabIndex: 0 }, lines),
      h("div.row", {}, button, h("span.muted.title", {}, `in ${change.project}`)),
      status,
    );
  }

  plan();
  return h("div.inside-rows", {}, text, h("div.row", {}, target, title), outcome);
}

export function asking(api, project, sessions, targets) {
  if (!api.isDirect) return h("p.muted", {}, "Open the Shell itself to ask a question.");
  const answer = h("div.inside-rows", { "aria-live": "polite" });
  const box = h("input", { placeholder: "Ask a question", "aria-label": "Question", required: true });
  const onsubmit = acting(async () => {
    fill(answer, h("p.muted", {}, "Reading…"));
    const body = { project, sessions, question: box.value };
    const found = await api.get("api/history/ask", { body, signal: null }).catch((error) => ({ error }));
    if (found.error) return fill(answer, fault(found.error));
    const sources = found.citations.map((each) => h("li", {}, `${each.session_id} #${each.message}: ${each.quote}`));
    const begin = () => offer.replaceWith(promoting(api, { project, text: found.markdown }, targets));
    const offer = h("div.row", {}, h("button", { onclick: begin }, "Promote"));
    const cited = sources.length ? h("ol.muted.sources", {}, sources) : h("p.muted", {}, "It cites no message.");
    fill(answer, markdown(found.answer.replace(/\[\^(\d+)\]/g, " \\[$1\\]")), cited, offer);
  });
  return h("div.inside-rows", {}, h("form.row", { onsubmit }, box, h("button", { type: "submit" }, "Ask")), answer);
}

/** Its transcript from the message `start` on, its digest, and a box for questions. */
export function sessionDetails(api, id, start, targets) {
  const pane = h("div.inside-rows");
  let [offset, shown, question] = [Math.max(start - 1, 0), "transcript"];
  const turn = (label, to) => h("button", { onclick: () => ((offset = Math.max(to, 0)), show()) }, label);
  const digest = acting(async ({ target }) => {
    target.textContent = "Digesting…";
    await api.get("api/history/digest", { body: { session: id }, signal: null }).finally(show);
  });
  const panes = {
    transcript: ({ session, messages }) => [
      offset > 0 && h("div.row", {}, turn("Earlier messages", offset - PAGE)),
      messages.map(said),
      offset + PAGE < session.messages && h("div.row", {}, turn("Later messages", offset + PAGE)),
    ],
    digest: (found) => [
      found.digest ? markdown(found.digest.text) : h("p.muted", {}, "It has no digest yet."),
      found.digest?.isStale && h("p.notice", {}, "The session has gone on since this was made."),
      api.isDirect &&
        (found.digest?.isStale ?? true) &&
        h("div.row", {}, h("button", { onclick: digest }, "Digest it")),
    ],
    ask: ({ project }) => (question ??= asking(api, project, [id], targets)),
  };

  async function show() {
    const path = withQuery(`api/history/sessions/${encodeURIComponent(id)}`, { offset, limit: PAGE });
    fill(pane, await api.get(path).then((found) => panes[shown](found), fault));
  }

  show();
  const options = { transcript: "Transcript", digest: "Digest", ask: "Ask" };
  return [
    h(
      "div",
      {},
      choice("View", options, shown, (value) => ((shown = value), show())),
    ),
    pane,
  ];
}
