// The Loader: keeps a list of Components mounted, and never trades one that works for one that does not.

import { asError, mount } from "./fiber.js";
import { SubstrateError } from "./services.js";

/** A browser remembers each URL's module, and its failure too. So a later generation has a URL of its own. */
export async function importComponent(url, generation) {
  const address = new URL(url, document.baseURI);
  if (generation > 1) address.searchParams.set("v", generation);
  return (await import(address.href)).default;
}

const factsOf = ({ url, config, disabled, version }) => JSON.stringify([url, config, Boolean(disabled), version]);

/** Of its plain objects and arrays, so that a change made in place is not taken for a new version. */
function copied(config) {
  if (Array.isArray(config)) return config.map(copied);
  if (config?.constructor !== Object) return config;
  return Object.fromEntries(Object.entries(config).map(([key, value]) => [key, copied(value)]));
}

/** An entry is `{id, url or component, config?, disabled?, version?}`. Any change to it replaces its Component. */
export class Loader {
  #context;
  #importer;
  #slots = new Map();
  #queue = Promise.resolve();

  constructor(context, importer = importComponent) {
    this.#context = context;
    this.#importer = importer;
  }

  /** After a failed replacement, `fiber` is that of the last version that worked. */
  entries() {
    return [...this.#slots.values()].map(({ wanted, fiber, error, generation }) => {
      return { id: wanted.id, url: wanted.url, disabled: Boolean(wanted.disabled), fiber, error, generation };
    });
  }

  /** Retire what is absent, then mount or replace the rest in order. An entry's failure stays its own. */
  async apply(entries) {
    const wanted = new Map();
    for (const entry of entries) {
      if (wanted.has(entry.id)) throw new SubstrateError(`Two entries have the id ${entry.id}`);
      if (!entry.component === !entry.url) {
        throw new SubstrateError(`The entry ${entry.id} needs either a component or a url`);
      }
      wanted.set(entry.id, entry);
    }
    await this.#serially(() => this.#apply(wanted));
  }

  /** Import an entry again, and replace it. */
  reload(id) {
    return this.#serially(() => {
      if (!this.#slots.has(id)) throw new SubstrateError(`There is no entry ${id}`);
      return this.#swap(this.#slots.get(id));
    });
  }

  #serially(work) {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  async #apply(wanted) {
    for (const [id, slot] of [...this.#slots].reverse()) {
      if (!wanted.has(id) && this.#slots.delete(id)) await this.#retire(slot);
    }
    for (const entry of wanted.values()) {
      const slot = this.#slots.get(entry.id) ?? { generation: 0 };
      if (slot.facts === factsOf(entry) && slot.wanted.component === entry.component) continue;
      Object.assign(slot, { wanted: { ...entry, config: copied(entry.config) }, facts: factsOf(entry) });
      this.#slots.set(entry.id, slot);
      await this.#swap(slot);
    }
    this.#slots = new Map([...wanted.keys()].map((id) => [id, this.#slots.get(id)]));
  }

  async #swap(slot) {
    const { wanted, mounted: before } = slot;
    slot.error = undefined;
    if (wanted.disabled) return this.#retire(slot);
    slot.generation += 1;
    let component;
    try {
      component = wanted.component ?? (await this.#importer(wanted.url, slot.generation));
      if (typeof component?.apply !== "function" || typeof component === "function") {
        throw new SubstrateError(`${wanted.id} is not a Component: export default {inject, apply(ctx, view, config)}`);
      }
      const isKey = (key) => typeof (key?.id ?? key) === "string";
      if (!(component.inject ?? []).every?.(isKey)) throw new SubstrateError("inject must be an array of Service keys");
    } catch (thrown) {
      slot.error = asError(thrown);
      return;
    }
    const hasWorked = before && slot.fiber.state !== "failed";
    await this.#retire(slot);
    const failure = await this.#mount(slot, component, wanted.config);
    if (failure && hasWorked) {
      await this.#retire(slot);
      await this.#mount(slot, ...before);
    }
    slot.error = failure;
  }

  async #mount(slot, component, config) {
    slot.fiber = mount(this.#context, component, copied(config));
    slot.mounted = [component, config];
    await slot.fiber.settled();
    return slot.fiber.state === "failed" ? slot.fiber.error : undefined;
  }

  async #retire(slot) {
    await slot.fiber?.unmount().catch(() => {}); // every other inverse has run, and the Fiber keeps the error
    slot.fiber = slot.mounted = undefined;
  }
}
