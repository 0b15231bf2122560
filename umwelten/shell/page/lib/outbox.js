// A conversation's messages that the server does not have yet. Their text outlasts a reload of the tab.

import { keptInTab } from "./place.js";

export class Outbox {
  #name;

  constructor(userId, thread) {
    this.#name = `unsent of ${userId} in ${thread}`;
  }

  left() {
    return JSON.parse(keptInTab.get(this.#name) ?? "[]");
  }

  /** Until the function that this gives is called, the browser asks before the page is left. */
  hold(id, text, files) {
    const ask = (event) => event.preventDefault();
    addEventListener("beforeunload", ask);
    // The server knows a message's id again, but a command would run twice.
    if (!files.length && !text.startsWith("/")) this.#keep([...this.#without(id), { id, text }]);
    return () => (removeEventListener("beforeunload", ask), this.#keep(this.#without(id)));
  }

  #without(id) {
    return this.left().filter((each) => each.id !== id);
  }

  #keep(messages) {
    keptInTab.set(this.#name, messages.length ? JSON.stringify(messages) : null);
  }
}
