// Ways to begin, under an empty chat. Its config may give `prompts`: texts, or objects with `label` and `text`.

import { h, place } from "../lib/dom.js";
import { acting } from "../lib/widgets.js";

const PROMPTS = ["What can you do?", "What do you remember about me?", "Which tools and agents do you have?"];

export default {
  name: "quick-prompts",
  inject: ["shell:region", "shell:conversation"],
  apply(ctx, view, config) {
    const [conversation, prompts] = [view.get("shell:conversation"), config?.prompts ?? PROMPTS];
    const textOf = (prompt) => prompt?.text ?? prompt;
    if (!prompts.every?.((each) => typeof textOf(each) === "string"))
      throw new Error("prompts must be a list of texts");
    const buttons = prompts.map((each) =>
      h("button", { onclick: acting(() => conversation.send(textOf(each))) }, each.label ?? textOf(each)),
    );
    const element = place(
      ctx,
      view,
      "quick-prompts",
      h("section.quick-prompts", { "aria-label": "Quick prompts" }, buttons),
    );
    return conversation.subscribe((messages) =>
      element.classList.toggle("is-begun", messages.length > 0 || !conversation.thread.isLoaded),
    );
  },
};
