// The latest sessions, in the side bar.

import { h, place, sync } from "../lib/dom.js";
import { whileShown } from "../lib/panel.js";
import { linkTo } from "../lib/place.js";

export default {
  name: "recent",
  inject: ["shell:region", "shell:api", "shell:conversation"],
  apply(ctx, view) {
    const [, api, conversation] = this.inject.map((key) => view.get(key));
    const [list, heading] = [h("div"), h("h2", { hidden: true }, "Recent")];
    const element = place(ctx, view, "recent", h("nav.recent", { "aria-label": "Recent sessions" }, heading, list));
    const link = ([id, prompt]) => h("a", { ...linkTo("session", id), title: prompt, "data-id": id }, prompt || id);
    const mark = () =>
      [...list.children].forEach((each) =>
        each.setAttribute("aria-current", each.dataset.id === conversation.thread.sessionId),
      );

    async function look() {
      const { sessions } = await api.get("api/sessions?limit=20").catch(() => ({}));
      if (!sessions) return;
      heading.hidden = !sessions.length;
      sync(
        list,
        sessions.map((each) => [each.sessionId, each.firstPrompt]),
        ([id]) => id,
        link,
      );
      mark();
    }

    const refresh = whileShown(ctx, element, look, 30_000);
    let last;
    return conversation.subscribe(() => {
      const { sessionId, turns } = conversation.thread;
      if (last === (last = `${sessionId} ${turns.map(({ state }) => state)}`)) return;
      mark();
      if (sessionId) refresh();
    });
  },
};
