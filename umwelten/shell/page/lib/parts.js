// The parts of a message, as elements.

import { withQuery } from "./api.js";
import { approvalCard, argumentsOf } from "./approval.js";
import { fill, h } from "./dom.js";
import { fileChip, pathOf } from "./files.js";
import { plain } from "./format.js";
import { framedResource } from "./frames.js";
import { markdown } from "./markdown.js";

/** What is folded away is made when it is opened, and stays open while it changes. */
function fold(kind, part, summaryOf, bodyOf) {
  const [summary, body] = [h("summary"), h("div.inside")];
  const draw = () => element.open && fill(body, bodyOf(part));
  const element = h(`details.${kind}`, { ontoggle: draw }, summary, body);
  element.update = (now) => (fill(summary, summaryOf((part = now))), draw());
  element.update(part);
  return element;
}

function toolSummary({ name, input, output, isError, progress, isLive }) {
  const [tone, state] = isError
    ? ["bad", "failed"]
    : output !== undefined
      ? ["good", "done"]
      : isLive
        ? ["busy", "running"]
        : ["idle", "no result"];
  const given = typeof input === "object" && input ? Object.values(input) : [input];
  const gist =
    (tone === "busy" && progress) ||
    given.map((each) => (typeof each === "string" ? each : JSON.stringify(each))).join("  ");
  return [
    h(`span.dot.${tone}`, { role: "img", "aria-label": state }),
    h("code", {}, name),
    h("span.gist", {}, plain(gist.slice(0, 200))),
  ];
}

const toolBody = ({ input, output, isError }) => [
  argumentsOf(input),
  output !== undefined && h(`pre.output${isError ? ".error" : ""}`, { tabIndex: 0 }, output || "(nothing)"),
];

function prose({ text }) {
  const element = markdown(text);
  element.update = (now) => element.write(now.text);
  return element;
}

const MAKERS = {
  text: (part, { role }) => (role === "user" ? h("p.said", {}, part.text) : prose(part)),
  reasoning: (part) =>
    fold(
      "reasoning",
      part,
      ({ isLive }) => (isLive ? "Thinking…" : "Reasoning"),
      ({ text }) => h("p.said", {}, text.trim()),
    ),
  tool: (part) => fold("tool", part, toolSummary, toolBody),
  approval: ({ approval }, { api, thread, taskId }) =>
    approvalCard(api, approval, (verb, body) => thread.act(taskId, verb, body)),
  attachment({ name, mediaType, position, index }, { api, thread }) {
    const path = position != null && withQuery("api/shell/attachment", { ...thread.place, position, index });
    return fileChip(api, path, name, mediaType);
  },
  file: ({ name, mediaType, url }, { api }) => fileChip(api, pathOf(url), name, mediaType),
  resource: framedResource,
  notice: ({ text }) => h("p.aside", {}, text),
  error: ({ text }) => h("p.notice.error", { role: "alert" }, text),
};

/** Each with a key that stays the same when a finished answer takes the place of the streamed one. */
export function keyedParts({ parts, streaming }) {
  const seen = {};
  return parts.map((part, index) => {
    const kind = part.approval ? "approval" : part.kind;
    const isLive = streaming && (kind === "tool" || (kind === "reasoning" && index === parts.length - 1));
    return { ...part, kind, key: `${kind} ${(seen[kind] = (seen[kind] ?? 0) + 1)}`, ...(isLive && { isLive }) };
  });
}

export const partElement = (part, around) => MAKERS[part.kind](part, around);
