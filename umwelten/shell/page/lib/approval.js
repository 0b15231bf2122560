// The question whether a tool may run, with all that it would be given.

import { h } from "./dom.js";
import { plain } from "./format.js";
import { acting } from "./widgets.js";

const shown = (value) => plain(typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function argumentsOf(input) {
  if (typeof input !== "object" || input === null) return h("pre", {}, shown(input));
  const rows = Object.entries(input).map(([name, value]) => [
    h("dt", {}, plain(name)),
    h("dd", {}, h("pre", {}, shown(value))),
  ]);
  return rows.length > 0 && h("dl.arguments", {}, rows);
}

/** `decide(verb, body)` sends the answer, which covers this one call. */
export function approvalCard(api, { id, tool, agent, reason, connect, connectUrl, arguments: input }, decide) {
  const answer = (verb) => acting(() => decide(verb, { ids: [id] }));
  const signIn = () =>
    open(connectUrl + (api.token() ? `?token=${encodeURIComponent(api.token())}` : ""), "_blank", "noopener");
  const name = h("code", {}, tool);
  const question = connect ? [name, ` needs your ${connect} account`] : ["May ", agent && `${agent}'s `, name, " run?"];
  return h(
    "div.approval",
    { role: "group", "aria-label": `Approval for ${tool}` },
    h("p.strong", {}, question),
    reason && h("p.muted", {}, plain(reason)),
    argumentsOf(input),
    h(
      "div.row",
      {},
      h("button.primary", { onclick: connect ? signIn : answer("approve") }, connect ? "Connect" : "Approve"),
      h("button", { onclick: answer("deny") }, "Deny"),
    ),
  );
}
