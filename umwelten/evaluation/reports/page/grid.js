// The grid of cases and models, and the transcript that a cell opens. Text only ever becomes a text node.

(() => {
  const PAGE_ROWS = 200;
  const SIGNS = { passed: "\u2713", failed: "\u2717", unscored: "?", errored: "!" };
  const { models, results } = JSON.parse(document.getElementById("data").textContent);
  const [search, filter, head, body, count, more] = ["input", "select", "thead", "tbody", "#count", "#more"].map(
    (selector) => document.querySelector(`#cases ${selector}`),
  );
  const dialog = document.querySelector("dialog");

  function h(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children.flat(Infinity).filter(Boolean));
    return element;
  }

  const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? "", null, 2));
  const percent = (score) => `${Math.round(score * 100)}%`;
  const block = (text, className = "") => h("pre", { className }, asText(text));
  const verdict = ({ outcome, score }) => (score == null ? outcome : `${outcome} with ${percent(score)}`);

  const cases = new Map();
  for (const result of results) {
    if (!cases.has(result.case_id)) cases.set(result.case_id, []);
    cases.get(result.case_id).push(result);
  }

  const FILTERS = {
    all: () => true,
    hard: (all) => all.some(({ outcome }) => outcome !== "passed"),
    split: (all) => new Set(all.map(({ score }) => score).filter((score) => score != null)).size > 1,
    gaps: (all) => all.some(({ score }) => score == null),
  };

  function message({ role, content, reasoning, attachments = [], toolCalls = [], isError }) {
    const parts = [
      attachments.map((name) => h("p", { className: "note" }, `Attached: ${name}`)),
      reasoning && h("details", {}, h("summary", {}, "Reasoning"), block(reasoning)),
      content && block(content),
      toolCalls.map((call) => block(`${call.name} ${call.arguments}`, "call")),
    ];
    if (role === "system") return h("details", { className: "message" }, h("summary", {}, "System prompt"), parts);
    const who = role === "tool" ? `Tool ${isError ? "error" : "result"}` : String(role);
    return h("div", { className: "message" }, h("h3", {}, who), parts);
  }

  function open(result) {
    const { case_id, name, model, seconds, dollars, tokens, scores, details, error, expected, messages } = result;
    const facts = [
      verdict(result),
      result.is_partial && "cut off by the timeout",
      seconds != null && `${seconds.toFixed(2)} s`,
      tokens && `${tokens.toLocaleString()} tokens`,
      dollars && `$${dollars}`,
    ];
    const remarks = scores?.map(({ scorer, value, details }) => [
      h("dt", {}, `${scorer}: ${value == null ? "no score" : percent(value)}`),
      h("dd", {}, details),
    ]) ?? [(error || details) && [h("dt", {}, error ? "Error" : "Details"), h("dd", {}, asText(error || details))]];
    const others = cases.get(case_id).map((other) => {
      const label = `${SIGNS[other.outcome]} ${other.model}${other.repeat > 1 ? `, repeat ${other.repeat}` : ""}`;
      return h(
        "button",
        { className: other.outcome, ariaPressed: other === result, onclick: () => open(other) },
        label,
      );
    });
    dialog.replaceChildren(
      h(
        "div",
        {},
        h("div", { className: "heading" }, h("h2", {}, name || case_id), h("button", { onclick: close }, "Close")),
        others.length > 1 ? h("div", { className: "others" }, others) : h("p", {}, model),
        h("p", { className: "note" }, facts.filter(Boolean).join(" \u00b7 ")),
        h("dl", {}, expected != null && [h("dt", {}, "Expected"), h("dd", {}, expected)], remarks),
        messages.map(message),
      ),
    );
    dialog.open ? dialog.querySelector("[aria-pressed=true]")?.focus() : dialog.showModal();
  }

  const close = () => dialog.close();
  dialog.addEventListener("click", ({ target }) => target === dialog && close());

  function cell(result) {
    const { outcome, score, case_id, model } = result;
    const text = score > 0 && score < 1 ? `${SIGNS[outcome]} ${percent(score)}` : SIGNS[outcome];
    const ariaLabel = `${case_id}, ${model}: ${verdict(result)}`;
    return h("button", { className: outcome, title: verdict(result), ariaLabel, onclick: () => open(result) }, text);
  }

  function row([id, all]) {
    const { name, section, prompt } = all[0];
    const about = [
      h("span", {}, name || id),
      section && h("small", {}, section),
      h("div", { className: "note" }, prompt),
    ];
    const cells = models.map((model) => h("td", {}, all.filter((each) => each.model === model).map(cell)));
    return h("tr", {}, h("th", { scope: "row" }, about), cells);
  }

  function draw(most = PAGE_ROWS) {
    const words = search.value.toLowerCase().split(/\s+/);
    const has = (id, [{ name, section, prompt }]) => {
      const text = [id, name, section, prompt].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const found = [...cases].filter(([id, all]) => FILTERS[filter.value](all) && has(id, all));
    body.replaceChildren(...found.slice(0, most).map(row));
    count.textContent = `${Math.min(most, found.length).toLocaleString()} of ${cases.size.toLocaleString()} cases. A cell opens its transcript: \u2713 passed, \u2717 failed, ? could not be scored, ! errored.`;
    Object.assign(more, { hidden: found.length <= most, onclick: () => draw(most * 2) });
  }

  head.append(
    h(
      "tr",
      {},
      ["Case", ...models].map((title) => h("th", { scope: "col" }, title)),
    ),
  );
  search.oninput = filter.onchange = () => draw();
  draw();
})();
