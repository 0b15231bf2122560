// A Context: a node in a tree, which remembers how to undo everything that was done through it.

import { mount } from "./fiber.js";
import { Services, SubstrateError, idOf } from "./services.js";

let unnamedRealms = 0;

/** Only the first caller hears of a failure. Later ones wait for the end. */
function once(work) {
  let begun;
  return () => (begun ? begun.catch(() => {}) : (begun = Promise.resolve().then(work)));
}

export const createContext = () => new Context();

export class Context {
  /** True from the moment that disposal begins. */
  isDisposed = false;
  #parent;
  #detach;
  #effects = new Set();
  #unsettled = new Set();
  #provided = new Map();
  #realms = new Map();
  #undoAll = once(() => this.#undoEffects());

  constructor(parent = null) {
    this.#parent = parent;
    this._services = parent?._services ?? new Services();
  }

  /** Run `setup` now. If it gives a function, that is its inverse. Either may be async. */
  effect(setup) {
    if (this.isDisposed) throw new SubstrateError("This context is disposed, and takes no more effects");
    let made = setup();
    if (typeof made?.then === "function") {
      const pending = Promise.resolve(made);
      this.#unsettled.add(pending);
      made = pending.then(
        (inverse) => (this.#unsettled.delete(pending), inverse),
        () => null,
      );
    }
    const dispose = once(async () => {
      try {
        const inverse = await made;
        if (typeof inverse === "function") await inverse();
      } finally {
        this.#effects.delete(dispose);
      }
    });
    this.#effects.add(dispose);
    return dispose;
  }

  child() {
    const child = new Context(this);
    child.#detach = this.effect(() => () => child.#disposeOnce());
    return child;
  }

  /** Wait for async setups, also those that they start. Throws what the first that failed threw. */
  async settle() {
    const failures = [];
    for (const pending of this.#unsettled) {
      await pending.catch((error) => this.#unsettled.delete(pending) && failures.push(error));
    }
    if (failures.length) throw failures[0];
  }

  /** Undo every effect, the last first. Failed inverses are thrown together at the end. */
  dispose() {
    return this.#detach ? this.#detach() : this.#disposeOnce();
  }

  /** Offer a Service to the whole realm. It is withdrawn only after its dependents have been undone. */
  provide(key, value) {
    const id = idOf(key);
    const [services, slot] = [this._services, this.#slot(id)];
    const binding = { value, isLeaving: false, holders: new Set() };
    return this.effect(() => {
      if (services.bindings.has(slot)) throw new SubstrateError(`The Service ${id} already has a provider`);
      services.bindings.set(slot, binding);
      this.#provided.set(binding, id);
      services.changed(id);
      return async () => {
        await services.drain(id, binding);
        services.bindings.delete(slot);
        this.#provided.delete(binding);
      };
    });
  }

  /** Undefined if the Service is absent or leaving. */
  get(key) {
    return this._binding(idOf(key))?.value;
  }

  /** Call `activate(context, view)` whenever all of these Services exist, and undo it whenever one goes. */
  declare({ inject, activate }) {
    return mount(this, { inject, apply: (context, view) => activate(context, view) });
  }

  /** Give this subtree its own binding of a Service, and none of the outer one. Named realms are shared. */
  isolate(key, realm) {
    const id = idOf(key);
    return this.effect(() => {
      if (this.#realms.has(id)) throw new SubstrateError(`The Service ${id} is already isolated on this context`);
      this.#realms.set(id, realm == null ? ++unnamedRealms : String(realm));
      this._services.changed(id);
      return () => {
        this.#realms.delete(id);
        this._services.changed(id);
      };
    });
  }

  _binding(id) {
    const binding = this._services.bindings.get(this.#slot(id));
    return binding?.isLeaving ? undefined : binding;
  }

  #slot(id) {
    if (this.#realms.has(id) || !this.#parent) return JSON.stringify([id, this.#realms.get(id)]);
    return this.#parent.#slot(id);
  }

  #disposeOnce() {
    this.isDisposed = true;
    return this.#undoAll();
  }

  async #undoEffects() {
    await Promise.all([...this.#provided].map(([binding, id]) => this._services.drain(id, binding)));
    const failures = [];
    for (const dispose of [...this.#effects].reverse()) await dispose().catch((error) => failures.push(error));
    if (failures.length) throw new AggregateError(failures, "Some effects could not be undone");
  }
}
