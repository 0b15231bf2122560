// The host. It offers four Services, and keeps the manifest's Components mounted. All that is seen is theirs.

import { httpApi } from "./lib/api.js";
import { Authored } from "./lib/authored.js";
import { h } from "./lib/dom.js";
import { BASE, MODE, SHELL } from "./lib/place.js";
import { Signal, repeat } from "./lib/signal.js";
import { signIn } from "./lib/sign-in.js";
import { frameOf } from "./lib/solo.js";
import { applyTheme } from "./lib/theme.js";
import { Loader, createContext } from "./substrate/index.js";

const MANIFEST_MS = 2000;

applyTheme();
const region = document.getElementById("region");
const frame = MODE === "app" ? await (await import("./lib/app.js")).joinHost() : frameOf(httpApi());
const { api } = frame;
// A link may sign its reader in. The part after # reaches no server, and is taken out of the history at once.
if (MODE === "whole" && location.hash.startsWith("#token=")) {
  api.signIn(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}
const host = new Signal({ isOnline: true });
const root = createContext();
for (const [name, value] of Object.entries({ region, base: BASE, api, host })) root.provide(`shell:${name}`, value);

const [loader, authored] = [new Loader(root), new Authored(root, region, api)];
const notice = document.body.appendChild(h("p.notice.error", { hidden: true, role: "alert" }));
let leaveSignIn;

function entriesOf(manifest) {
  const all = manifest.entries.map((entry) => ({ ...entry, url: new URL(entry.url, SHELL).href }));
  return MODE === "whole"
    ? all
    : all.filter(({ id, provides }) => id === frame.target || (provides && id !== "layout"));
}

async function mountAll(entries) {
  const own = entries.filter(({ id }) => id.startsWith("custom:"));
  const stock = () =>
    entries
      .filter((entry) => !own.includes(entry))
      .map((entry) =>
        entry.id === "layout" && authored.mayRun(own, "custom:layout") ? { ...entry, disabled: true } : entry,
      );
  for (const { url, disabled } of stock()) if (!disabled) import(url).catch(() => {}); // the Loader would fetch them in turn
  await loader.apply(stock());
  await authored.apply(own, host.value.user?.operator && MODE !== "app");
  await loader.apply(stock());
  const states = loader.entries().map(({ id, fiber, error }) => ({ id, state: fiber?.state, error: error?.message }));
  host.update({ components: [...states, ...authored.states()] });
}

function soloState({ user, components }) {
  const found = components.find(({ id }) => id === frame.target);
  const absent = user && frame.target && !found?.state ? `There is no Component ${frame.target}` : undefined;
  return { active: found?.state === "active", error: found?.error ?? absent };
}

async function look() {
  let manifest;
  try {
    manifest = await api.get("shell/manifest.json");
  } catch (error) {
    Object.assign(notice, { hidden: Boolean(host.value.name), textContent: error.message });
    return host.update({ isOnline: false });
  }
  if (JSON.stringify(manifest.user) !== JSON.stringify(host.value.user)) await mountAll([]); // nothing of theirs stays
  host.update({ ...manifest, isOnline: true });
  if (manifest.user) {
    leaveSignIn = leaveSignIn?.();
    await mountAll(entriesOf(manifest));
  } else {
    leaveSignIn ??= signIn(manifest, api);
  }
  const state = MODE === "whole" ? {} : soloState(host.value);
  Object.assign(notice, { hidden: !state.error || state.active, textContent: state.error ?? "" });
  frame.tell(state);
}

if (frame.refusal) {
  Object.assign(notice, { hidden: false, textContent: frame.refusal });
} else {
  host.subscribe(({ name }) => name && document.title === "Shell" && (document.title = name));
  api.onChange = repeat(root, look, MANIFEST_MS);
}
