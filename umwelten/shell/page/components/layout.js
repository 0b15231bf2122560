// Arranges the region's elements by their data-component. It uses slots, since moving an element would reload its frames.

import { h, hasKeyboard, listen, observe, place, sync } from "../lib/dom.js";
import { nameOf } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { hashOf, route } from "../lib/place.js";
import { toggleTheme } from "../lib/theme.js";
import { iconButton } from "../lib/widgets.js";

const PAGES = {
  chat: "Chat",
  habitats: "Habitats",
  sessions: "Sessions",
  history: "History",
  tasks: "Tasks",
  spend: "Spend",
  capabilities: "Capabilities",
  schedules: "Schedules",
  evaluations: "Evaluations",
  artifacts: "Artifacts",
  secrets: "Secrets",
  status: "Status",
};
const OWN = {
  "layout-bar": "bar",
  "layout-menu": "side",
  recent: "recent",
  "layout-foot": "foot",
  "layout-cards": "dock",
};

const slotOf = (id) => OWN[id] ?? (id in PAGES || id === "quick-prompts" ? "main" : "dock");

function skeleton(close) {
  const part = (tag, name, ...slots) =>
    h(
      tag,
      { part: name },
      slots.map((slot) => h("slot", { name: slot })),
    );
  const shade = h("div", { part: "shade", onclick: close });
  return [
    part("div", "bar", "bar"),
    part("div", "side", "side", "recent", "foot"),
    shade,
    part("main", "main", "main"),
    part("aside", "dock", "dock"),
  ];
}

export default {
  name: "layout",
  inject: ["shell:region", "shell:host", "shell:api", "shell:conversation"],
  apply(ctx, view) {
    const [region, host, api, conversation] = this.inject.map((key) => view.get(key));
    const shadow = region.shadowRoot ?? region.attachShadow({ mode: "open" });
    const menuButton = iconButton("menu", "Menu", () => showMenu(!region.classList.contains("menu-open")));
    const [links, names] = [h("nav", { "aria-label": "Panels" }), [h("span.name"), h("span.name")]];
    const offline = h("p.offline", { role: "status" });

    function showMenu(isOpen) {
      region.classList.toggle("menu-open", isOpen);
      menuButton.setAttribute("aria-expanded", isOpen);
      if (isOpen) links.querySelector("[aria-current=page]")?.focus();
    }

    function arrange() {
      const children = [...region.children];
      const ids = children.map((child) => child.dataset.component);
      const pages = Object.entries(PAGES).filter(([id]) => ids.includes(id));
      const hasCards = ids.some((id) => slotOf(id) === "dock" && !(id in OWN));
      if (hasCards) pages.splice(1, 0, ["cards", "Cards"]);
      const wanted = route()[0] === "session" ? "chat" : route()[0];
      const isKnown =
        pages.some(([id]) => id === wanted) ||
        host.value.entries.some(({ id, disabled }) => id === wanted && !disabled);
      const page = isKnown ? wanted : pages[0]?.[0];
      children.forEach((child, index) => {
        const isHere = (ids[index] === "quick-prompts" ? "chat" : ids[index]) === page;
        child.slot = slotOf(ids[index]) === "main" && !isHere ? "away" : slotOf(ids[index]);
      });
      region.dataset.page = page ?? "";
      region.classList.toggle("has-cards", hasCards);
      sync(
        links,
        pages,
        ([id]) => id,
        ([id, title]) => h("a", { href: hashOf(id), "data-page": id }, icon(id), title),
      );
      for (const link of links.children) link.setAttribute("aria-current", link.dataset.page === page && "page");
    }

    function arrive() {
      showMenu(false);
      arrange();
      const target = hasKeyboard() ? "textarea, h1" : "h1";
      region.querySelector(":scope > [slot=main]")?.querySelector(target)?.focus();
    }

    const begin = () => (conversation.begin(), arrive());
    const { user, auth } = host.value;
    const leave = auth !== "open" && iconButton("leave", "Sign out", () => api.signIn(null));
    const who = h("span.who", {}, auth !== "open" && (user.name ?? nameOf(user.id)));
    const newChat = h("button.new-chat", { onclick: begin }, icon("plus"), "New chat");
    place(
      ctx,
      view,
      "layout-bar",
      h("header", {}, h("div.bar", {}, menuButton, names[0], iconButton("plus", "New chat", begin)), offline),
    );
    place(ctx, view, "layout-cards", h("h1.cards-title", {}, "Cards"));
    place(ctx, view, "layout-menu", h("div.menu", {}, h("div.brand", {}, names[1]), newChat, links));
    place(
      ctx,
      view,
      "layout-foot",
      h("footer.foot", {}, who, iconButton("theme", "Switch between light and dark", toggleTheme), leave),
    );

    ctx.effect(() => {
      shadow.replaceChildren(...skeleton(() => showMenu(false)));
      region.classList.add("laid-out");
      return () => {
        shadow.replaceChildren(h("slot")); // a shadow root cannot be taken off
        region.className = "";
        for (const child of region.children) child.removeAttribute("slot");
      };
    });
    observe(ctx, new MutationObserver(arrange), region, { childList: true });
    listen(ctx, window, "hashchange", arrive);
    listen(ctx, region, "click", ({ target }) => target.closest("a[href^='#']") && showMenu(false));
    listen(ctx, document, "keydown", ({ key }) => {
      if (key === "Escape" && region.classList.contains("menu-open")) (showMenu(false), menuButton.focus());
    });
    ctx.effect(() =>
      host.subscribe(({ name, isOnline, fault }) => {
        for (const each of names) each.textContent = name;
        offline.textContent = isOnline ? (fault ?? "") : "The server cannot be reached. This page keeps trying.";
      }),
    );
    showMenu(false);
    arrange();
  },
};
