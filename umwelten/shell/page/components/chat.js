// The chat. It loads the latest messages, and earlier ones as a person scrolls up to them.

import { composer } from "../lib/composer.js";
import { fill, h, hasKeyboard, listen, observe, place, sync } from "../lib/dom.js";
import { fetchingOwnFiles } from "../lib/files.js";
import { keyedMessages, messageElement, textOf } from "../lib/message.js";
import { acting, iconButton } from "../lib/widgets.js";

const NEAR_PIXELS = 60;

export default {
  name: "chat",
  inject: ["shell:region", "shell:api", "shell:host", "shell:conversation"],
  apply(ctx, view) {
    const [, api, host, conversation] = this.inject.map((key) => view.get(key));
    const writing = composer(api, conversation, host.value.user.id);
    const edit = async (message) => (await conversation.fork(message.position), writing.write(textOf(message)));
    let [shownThread, isAtEnd, lastTop, frame, sentCount] = [undefined, true, 0];

    const list = h("div.messages", { role: "log", "aria-label": "Messages", onclick: fetchingOwnFiles(api) });
    const earlier = h(
      "button.quiet.earlier",
      { onclick: acting(() => conversation.thread.loadEarlier()) },
      "Earlier messages",
    );
    const greeting = h("div.greeting");
    const log = h("div.log", { onscroll }, greeting, earlier, list);
    const toEnd = iconButton("down", "Go to the latest message", () => ((isAtEnd = true), keepAtEnd()));
    const forkButton = h("button", { onclick: acting(() => conversation.fork()) }, "Fork to continue");
    const readOnly = h(
      "div.read-only",
      {},
      "This session belongs to another channel or person.",
      api.isDirect && forkButton,
    );
    const ondrop = (event) =>
      event.dataTransfer.files.length && (event.preventDefault(), writing.add(event.dataTransfer.files));
    const ondragover = (event) => event.dataTransfer.types.includes("Files") && event.preventDefault();
    const element = h(
      "section.chat",
      { "aria-label": "Chat", ondrop, ondragover },
      log,
      h("div.bottom", {}, toEnd, readOnly, writing.element),
    );
    toEnd.classList.replace("quiet", "to-end");

    /** Only scrolling up leaves the end. Text that grows does not. */
    function onscroll() {
      const isNear = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_PIXELS;
      isAtEnd = isNear || (isAtEnd && log.scrollTop >= lastTop);
      [lastTop, toEnd.hidden] = [log.scrollTop, isAtEnd];
      if (!isAtEnd && !earlier.hidden && log.scrollTop < log.clientHeight) earlier.click();
    }

    function keepAtEnd() {
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      toEnd.hidden = isAtEnd;
    }

    function draw() {
      frame = undefined;
      const { thread, messages } = conversation;
      const unsent = messages.filter((message) => message.isUnsent).length;
      if (thread !== shownThread) sync(list, []);
      if (thread !== shownThread || unsent > sentCount) isAtEnd = true;
      [shownThread, sentCount] = [thread, unsent];
      const [anchor, hadFocus] = [list.firstElementChild, list.contains(document.activeElement)];
      const top = anchor?.offsetTop;
      const around = { api, thread, edit, fork: conversation.fork };
      earlier.hidden = !thread.start;
      sync(
        list,
        keyedMessages(messages),
        ({ key }) => key,
        (item) => messageElement(item, around),
      );
      if (anchor?.isConnected && anchor.offsetTop !== top) log.scrollTop += anchor.offsetTop - top;
      const isEmpty = !messages.length && thread.isLoaded;
      element.classList.toggle("is-empty", isEmpty);
      const hello = isEmpty && h("h1", {}, `Talk to ${host.value.name}`);
      fill(greeting, thread.fault ? h("p.notice.error", { role: "alert" }, thread.fault) : hello);
      [writing.element.hidden, readOnly.hidden] = [
        !thread.place.thread,
        Boolean(thread.place.thread) || !thread.isLoaded,
      ];
      writing.draw();
      if (hadFocus && document.activeElement === document.body && hasKeyboard()) writing.focus();
      keepAtEnd();
    }

    function onMessages() {
      const isAsking = conversation.thread.turns.some(({ approvals }) => approvals.length);
      document.title = (isAsking ? "● " : "") + host.value.name;
      if (conversation.thread !== shownThread) draw();
      else frame ??= requestAnimationFrame(draw);
    }

    place(ctx, view, "chat", element);
    for (const each of [list, log]) observe(ctx, new ResizeObserver(keepAtEnd), each);
    ctx.effect(() => conversation.subscribe(onMessages));
    listen(ctx, document, "keydown", (event) => {
      const isTyping = event.composedPath()[0].closest("input, textarea, select, [contenteditable]");
      if (event.key === "/" && !isTyping && element.getClientRects().length) (event.preventDefault(), writing.focus());
    });
    if (parent === window && hasKeyboard()) requestAnimationFrame(writing.focus);
    return () => cancelAnimationFrame(frame);
  },
};
