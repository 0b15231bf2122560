// A bar chart. It is made of plain elements, so that it fits any width and a screen reader can read each bar.

import { h } from "./dom.js";

/** The first of 2, 4, 10, 20, 40 … that is not below `most`, so that its half is round too. */
function ceilingOf(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [2, 4, 6, 10].map((step) => step * power).find((each) => each >= most);
}

/** A bar for each of so many days. `valueOf` is given a day such as 2026-01-31. */
export const daysUpTo = (today, days, valueOf) =>
  Array.from({ length: days }, (_, index) => {
    const date = new Date(Date.parse(today) - (days - 1 - index) * 86_400_000);
    const label = date.toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
    return { label, value: valueOf(date.toISOString().slice(0, 10)) };
  });

/** `bars` are `{label, value}`, and `format` writes a value. */
export function barChart(title, bars, format) {
  const top = ceilingOf(Math.max(...bars.map(({ value }) => value)));
  const columns = bars.map(({ label, value }, index) => {
    const text = `${label}: ${format(value)}`;
    const bar = value > 0 && h("span.column", { style: { height: `${(100 * value) / top}%` } });
    const tip = h(`span.tip${index > bars.length / 2 ? ".leftward" : ""}`, { "aria-hidden": true }, text);
    return h("li", { "aria-label": text, tabIndex: value > 0 ? 0 : -1 }, bar, tip);
  });
  const marks = (name, texts) =>
    h(
      `div.${name}`,
      { "aria-hidden": true },
      texts.map((text) => h("span", {}, text)),
    );
  return h(
    "figure.chart",
    { "aria-label": title },
    marks("levels", [top, top / 2, 0].map(format)),
    h("ol", {}, columns),
    marks(
      "days",
      [bars[0], bars[bars.length >> 1], bars.at(-1)].map(({ label }) => label),
    ),
  );
}
