// Where a message is written. While a turn runs, it steers that turn, queues behind it, or stops it.

import { fill, h, hasKeyboard } from "./dom.js";
import { icon } from "./icons.js";
import { keptInTab } from "./place.js";
import { complain, iconButton } from "./widgets.js";

// The server takes a body of 32 MB, in which files are a third larger.
const [MOST_FILES, MOST_MB] = [20, 20];
const ASSENT = /^(y|yes|ok|okay|sure|yeah|yep|go|go ahead|approve)[.!]?$/i;

export function composer(api, conversation, userId) {
  let [files, shownThread] = [[]];
  const draftName = () => `draft of ${userId} in ${shownThread}`;
  const running = () => conversation.thread.turns.find(({ id }) => id);
  const maySteer = () =>
    api.isDirect && running() && !running().approvals.length && !files.length && !input.value.startsWith("/");

  const input = h("textarea", { rows: 1, "aria-label": "Message", oninput: draw, onkeydown, onpaste });
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => (add(picker.files), (picker.value = "")),
  });
  const chips = h("div.chips");
  const stop = iconButton("stop", "Stop", () => conversation.thread.act(running().id, "cancel"));
  const queue = h("button.quiet", { title: "Send it when this answer is done", onclick: () => submit(false) }, "Queue");
  const send = h("button.primary", { type: "submit" });
  const attach = api.isDirect && iconButton("attach", "Attach files", () => picker.click());
  const onsubmit = (event) => (event.preventDefault(), submit(maySteer()));
  const form = h(
    "form.composer",
    { onsubmit },
    chips,
    input,
    h("div.row", {}, attach, picker, h("span.grow"), queue, stop, send),
  );
  stop.classList.replace("quiet", "stop");

  function draw() {
    const name = conversation.thread.place.thread;
    if (name !== shownThread)
      [shownThread, files, input.value] = [name, [], keptInTab.get(`draft of ${userId} in ${name}`) ?? ""];
    keptInTab.set(draftName(), input.value);
    const [isWritten, label] = [Boolean(input.value.trim() || files.length), maySteer() ? "Steer" : "Send"];
    input.placeholder = running()?.approvals.length
      ? "Or say what to do instead"
      : maySteer()
        ? "Steer this answer"
        : "Write a message";
    [stop.hidden, queue.hidden] = [!running() || !api.isDirect, !(isWritten && maySteer())];
    [send.hidden, send.disabled] = [!isWritten && !stop.hidden, !isWritten];
    if (send.ariaLabel !== label) fill(send, label === "Send" ? icon("send") : label).ariaLabel = label;
    send.classList.toggle("square", label === "Send");
    if (chips.files !== files) Object.assign(fill(chips, files.map(chipOf)), { files });
  }

  function chipOf(file) {
    const remove = () => ((files = files.filter((each) => each !== file)), draw(), input.focus());
    return h("span.chip", {}, h("span", {}, file.name), iconButton("close", `Remove ${file.name}`, remove));
  }

  function add(chosen) {
    for (const file of api.isDirect ? chosen : []) {
      const bytes = files.reduce((sum, each) => sum + each.size, file.size);
      if (bytes > MOST_MB * 2 ** 20)
        complain(new Error(`${file.name} is left out: a message's files are at most ${MOST_MB} MB`));
      else if (files.length === MOST_FILES)
        complain(new Error(`${file.name} is left out: a message has at most ${MOST_FILES} files`));
      else files = [...files, file];
    }
    draw();
  }

  /** What is refused comes back into the box. */
  async function submit(steers) {
    const [text, attached, { thread }, turn] = [input.value.trim(), files, conversation, running()];
    if (!text && !attached.length) return;
    if (turn?.approvals.length && !attached.length && ASSENT.test(text))
      return complain(new Error("That was not sent, since a message denies the call. Approve runs it."));
    [input.value, files] = ["", []];
    draw();
    input.focus();
    try {
      const hasSteered = steers && (await thread.act(turn.id, "steer", { message: text })).accepted;
      if (!hasSteered) await thread.send(text, attached);
    } catch (error) {
      complain(error);
      [input.value, files] = [[text, input.value].filter(Boolean).join("\n"), [...attached, ...files]];
      draw();
    }
  }

  function onkeydown(event) {
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Enter" && !event.shiftKey && (hasKeyboard() || event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      submit(maySteer() && !event.altKey);
    } else if (event.key === "Escape" && !stop.hidden && !input.value) {
      stop.click();
    }
  }

  function onpaste({ clipboardData }) {
    if (!clipboardData.types.includes("text/plain")) add(clipboardData.files); // a spreadsheet offers a picture too
  }

  const write = (text) => (draw(), (input.value = text), draw(), input.focus());
  return { element: form, draw, add, write, focus: () => input.focus() };
}
