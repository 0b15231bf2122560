// One message of the chat: its parts, what it is waiting for, and what can be done with it.

import { fill, h, sync } from "./dom.js";
import { dotted, duration, moment, spent } from "./format.js";
import { keyedParts, partElement } from "./parts.js";
import { linkTo } from "./place.js";
import { acting, copyButton, iconButton } from "./widgets.js";

export const textOf = ({ parts }) => parts.flatMap((part) => (part.kind === "text" ? part.text : [])).join("\n\n");

/** Each with a key that stays the same from its sending until it is read from the store. */
export function keyedMessages(messages) {
  const seen = new Map();
  return messages.map((message) => {
    const name = `${message.taskId ?? message.id} ${message.role}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return { key: `${name} ${seen.get(name)}`, message };
  });
}

function progressOf({ state, waitingFor, taskId, parts }, { api }) {
  if (parts.some((part) => part.approval)) return null;
  if (state === "input-required" && !api.isDirect) return h("a", linkTo("tasks", taskId), "It needs your approval");
  return [
    h("span.dot.busy", { role: "img", "aria-label": "Working" }),
    state !== "input-required" && waitingFor && `Waiting for ${waitingFor}`,
  ];
}

function footOf(message, around) {
  const { role, taskId, usage, position, end } = message;
  const { api, thread, fork, edit } = around;
  if (message.isUnsent) return message.obstacle ? `Not sent yet: ${message.obstacle}` : "Sending…";
  if (message.streaming) return progressOf(message, around);
  if (message.isQueued)
    return ["Queued", taskId && h("button.link", { onclick: acting(() => thread.act(taskId, "cancel")) }, "Cancel")];
  if (position === undefined || role === "system") return null;
  const [said, isUser] = [textOf(message), role === "user"];
  return h(
    "div.actions",
    {},
    isUser && h("time", { dateTime: message.time }, moment(message.time)),
    said && copyButton("Copy", () => said),
    api.isDirect &&
      (isUser
        ? iconButton("edit", "Edit in a fork", () => edit(message))
        : iconButton("fork", "Fork from here", () => fork(end))),
    usage &&
      h("a", { ...linkTo("tasks", taskId), title: "Show the Task" }, dotted(duration(usage.seconds), spent(usage))),
  );
}

export function messageElement({ message }, around) {
  const [parts, foot] = [h("div.parts"), h("div.under")];
  const label = { user: "You", assistant: "Agent", system: "Note" }[message.role];
  const element = h(`article.message.${message.role}`, { "aria-label": label }, parts, foot);
  let footFacts;
  element.update = ({ message: now }) => {
    sync(
      parts,
      keyedParts(now),
      ({ key }) => key,
      (part) => partElement(part, { ...around, role: now.role, taskId: now.taskId }),
    );
    element.setAttribute("aria-busy", Boolean(now.streaming));
    const facts = JSON.stringify({ ...now, parts: now.parts.some((part) => part.approval) });
    if (footFacts !== (footFacts = facts)) fill(foot, footOf(now, around));
  };
  element.update({ message });
  return element;
}
