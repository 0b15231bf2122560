// Gaia's fleet: each habitat's state, and the Components of those that are awake, in frames.

import { fill, h, sync } from "../lib/dom.js";
import { counted, dotted, moment } from "../lib/format.js";
import { framedPage } from "../lib/frames.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { acting, badge, empty, matches, searchBox } from "../lib/widgets.js";

const AT_REST = ["dormant", "stopped"];
const ON_ITS_WAY = ["queued", "starting", "provisioning", "draining", "stopping", "restarting", "removing"];

const toneOf = (state) =>
  state === "awake" ? "good" : AT_REST.includes(state) ? "idle" : ON_ITS_WAY.includes(state) ? "busy" : "bad";

function aboutIt({ id, name, config, parent, waitingAsks, wakeAt, lastActivityAt, state, restartsWhenIdle }) {
  return dotted(
    name !== id && id,
    config.defaultModel,
    parent && `below ${parent}`,
    waitingAsks && `${counted(waitingAsks, "ask")} waiting`,
    restartsWhenIdle && "restarts when idle",
    state !== "awake" && lastActivityAt && `last active ${moment(lastActivityAt)}`,
    state === "dormant" && wakeAt && `wakes ${moment(wakeAt)}`,
  );
}

/** A frame is made once for each version, since asking for it counts as the habitat's activity. */
function framed(api, route, { id, title }) {
  const element = h("section.foreign", { "aria-label": title }, h("h3", {}, title));
  api
    .get(`${route}/components/${encodeURIComponent(id)}`)
    .catch((error) => ({ problem: error.message }))
    .then(({ url, token, problem }) =>
      element.append(problem ? h("p.notice.error", { role: "alert" }, problem) : framedPage(url, title, token)),
    );
  return element;
}

function row(api, refresh, habitat) {
  const route = `api/habitats/${habitat.id}`;
  const [head, fault, frames] = [h("div.item.wrapping"), h("div.inside"), h("div.inside.frames")];
  const log = h("pre.inside", { hidden: true, tabIndex: 0 });
  const button = (verb, work) =>
    h("button.quiet", { "aria-label": `${verb} ${habitat.name}`, onclick: acting(work) }, verb);
  const start = button("Start", async () => (await api.post(`${route}/start?wait=false`), refresh()));
  const stop = button("Stop", async () => (await api.post(`${route}/stop`), refresh()));
  const showLog = button("Log", async () => {
    if (log.hidden) log.textContent = (await api.get(`${route}/logs`)).logs || "It has no log yet.";
    log.hidden = !log.hidden;
  });

  const element = h("div.habitat", { "data-habitat": habitat.id }, head, fault, log, frames);
  element.update = (now) => {
    const isUp = ["good", "busy"].includes(toneOf(now.state));
    const text = h("span.text", {}, h("span.title", {}, now.name), h("span.muted", {}, aboutIt(now)));
    fill(head, text, badge(now.state, toneOf(now.state)), showLog, isUp ? stop : start);
    fill(fault, now.error && h("p.notice.error", { role: "alert" }, now.error), now.log && h("pre", {}, now.log));
    sync(
      frames,
      now.components,
      ({ id, version }) => `${id} ${version} ${now.url}`,
      (each) => framed(api, route, each),
    );
  };
  element.update(habitat);
  return element;
}

export default {
  name: "habitats",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const api = view.get("shell:api");
    const [list, summary] = [h("div.list"), h("p.muted", { role: "status" })];
    const search = searchBox("Search habitats", () => redraw());
    const known = new Map();

    async function withComponents(habitat) {
      const asking = habitat.state === "awake" && api.get(`api/habitats/${habitat.id}/components`);
      const { components } = asking ? await asking.catch(() => ({})) : { components: [] };
      if (components) known.set(habitat.id, components);
      return { ...habitat, components: known.get(habitat.id) ?? [] };
    }

    async function load() {
      const { habitats, maxAwake } = await api.get("api/habitats");
      return { maxAwake, habitats: await Promise.all(habitats.map(withComponents)) };
    }

    function draw({ habitats, maxAwake }, body) {
      const awake = habitats.filter(({ state }) => state === "awake").length;
      summary.textContent = `${counted(habitats.length, "habitat")}, ${awake} awake, with room for ${maxAwake}`;
      sync(
        list,
        habitats.filter(({ id, name, state }) => matches(search, id, name, state)),
        ({ id }) => id,
        (each) => row(api, refresh, each),
      );
      const hint = ["Ask Gaia for one in the chat, or run ", h("code", {}, "umwelten gaia create NAME"), "."];
      fill(body, habitats.length ? [summary, list] : empty("No habitats yet", hint));
    }

    const { refresh, redraw } = panel(ctx, view, {
      id: "habitats",
      title: "Habitats",
      controls: search,
      load,
      draw,
      ms: 2000,
    });
  },
};
