// Components that the agent wrote. One that fails leaves nothing behind but its last good version, and is reported.

import { SHELL } from "./place.js";
import { Loader } from "../substrate/index.js";
import { importComponent } from "../substrate/loader.js";

const PATIENCE_SECONDS = 10;

function inTime(work, what) {
  let timer;
  const late = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} took over ${PATIENCE_SECONDS} s`)), PATIENCE_SECONDS * 1000);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

function faultOf({ error, fiber }) {
  const thrown = error ?? (fiber?.state === "failed" ? fiber.error : undefined);
  const line = thrown?.stack?.match(/\/custom\/[^\s:]+:(\d+)/)?.[1];
  if (thrown) return `${thrown.name}: ${thrown.message}${line ? ` (line ${line})` : ""}`;
  return fiber?.missing.length ? `It injects ${fiber.missing.join(", ")}, which nothing provides` : "";
}

export class Authored {
  #loader;
  #region;
  #api;
  /** By id, how the manifest's version fared: `{version, fault, isFallenBack, isReported}`. */
  #fared = new Map();

  constructor(root, region, api) {
    this.#loader = new Loader(root, (url, generation) => this.#import(url, generation));
    [this.#region, this.#api] = [region, api];
  }

  async apply(entries, mayReport) {
    const chosen = () =>
      entries.map((entry) =>
        this.#faring(entry)?.isFallenBack && entry.fallback
          ? { ...entry, url: new URL(entry.fallback, SHELL).href }
          : entry,
      );
    await this.#loader.apply(chosen());
    const statuses = this.#loader.entries();
    this.#fared = new Map(entries.map((entry, index) => [entry.id, this.#judge(entry, statuses[index])]));
    await this.#loader.apply(chosen());
    for (const { id, version, disabled } of mayReport ? entries : []) {
      const fared = this.#fared.get(id);
      if (fared.isReported || disabled) continue;
      const report = { name: id.slice("custom:".length), version, error: fared.fault.slice(0, 2000) };
      fared.isReported = await this.#api.post("api/shell/reports", report).catch(() => false);
    }
  }

  /** Whether that entry runs, or has yet to be tried. */
  mayRun(entries, id) {
    const entry = entries.find((each) => each.id === id && !each.disabled);
    return (
      Boolean(entry) &&
      (!this.#faring(entry) || this.states().some((each) => each.id === id && each.state === "active"))
    );
  }

  states() {
    const faultIn = (id) => this.#fared.get(id)?.fault || undefined;
    return this.#loader.entries().map(({ id, fiber }) => ({ id, state: fiber?.state, error: faultIn(id) }));
  }

  #faring({ id, version }) {
    return this.#fared.get(id)?.version === version ? this.#fared.get(id) : undefined;
  }

  #judge(entry, status) {
    const [known, fault] = [this.#faring(entry), faultOf(status)];
    if (known?.isFallenBack && entry.fallback) return known;
    const isReported = known?.fault === fault && known.isReported;
    return { version: entry.version, fault, isFallenBack: Boolean(fault) && !status.fiber?.active, isReported };
  }

  async #import(url, generation) {
    const component = await inTime(importComponent(url, generation), "Loading the module");
    if (typeof component?.apply !== "function" || typeof component === "function") return component;
    const id = `custom:${url.match(/([\w-]+)\.js\?/)[1]}`;
    const apply = async (ctx, view, config) => {
      const before = new Set(this.#region.children);
      try {
        return await inTime(component.apply(ctx, view, config), "apply()");
      } finally {
        const added = [...this.#region.children].filter((child) => !before.has(child));
        for (const child of added) child.dataset.component ??= id;
        // A layout's elements may hold the others', so only it can take them away.
        if (id !== "custom:layout") ctx.effect(() => () => added.forEach((child) => child.remove()));
      }
    };
    return { name: component.name, inject: component.inject, apply };
  }
}
