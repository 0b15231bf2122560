// A Task's steps as bars on one time axis.

import { h } from "./dom.js";
import { duration, dotted, spent } from "./format.js";
import { linkTo } from "./place.js";

const percent = (share) => `${(100 * Math.min(1, Math.max(0, share))).toFixed(2)}%`;

/** `total` is how long the Task has taken, in seconds. */
export function timeline(steps, total) {
  const span = Math.max(total, ...steps.map(({ start, seconds }) => (start ?? 0) + (seconds ?? 0)), 0.001);
  const rows = steps.map((step) => {
    const { kind, name, state, start, seconds, attempts, approved, childTaskId } = step;
    const size = {
      left: percent(start / span),
      width: percent((seconds ?? (state === "running" ? span - start : 0)) / span),
    };
    const notes = dotted(
      state !== "done" && state,
      attempts > 1 && `${attempts} attempts`,
      approved != null && (approved ? "approved" : "denied"),
    );
    const label = kind === "tool" ? h("code", {}, name) : h("span", { title: name }, kind);
    return h(
      "li",
      {},
      h(
        "span.step",
        {},
        childTaskId ? h("a", linkTo("tasks", childTaskId), label) : label,
        notes && h("span.muted", {}, notes),
      ),
      h(
        "span.track",
        { "aria-hidden": true },
        start != null && h(`span.span.${kind === "tool" ? "of-tool" : "of-model"}`, { style: size }),
      ),
      h("span.figure", {}, seconds != null && duration(seconds)),
      h("span.figure.muted", {}, spent(step)),
    );
  });
  return h("ol.timeline", { "aria-label": "Steps" }, rows);
}
