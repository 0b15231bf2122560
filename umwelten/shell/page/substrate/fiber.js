// The Fiber, which keeps one mounting of a Component in step with the Services that it needs.

import { Context } from "./context.js";
import { SubstrateError, idOf } from "./services.js";

/** A Component is `{name?, inject?, apply(context, view, config)}`. `apply` may be async, and give an inverse. */
export const mount = (context, component, config) => new Fiber(context, component, config);

export const asError = (thrown) => (thrown instanceof Error ? thrown : new Error(String(thrown)));

const isSame = (a, b) => (a && b ? [...a].every(([id, binding]) => b.get(id) === binding) : a === b);

/** The Services as they were when an activation began. They can be read until it has been undone. */
const viewOf = (bindings) => ({
  get(key) {
    if (!bindings.has(idOf(key))) throw new SubstrateError(`The Service ${idOf(key)} was not declared in inject`);
    return bindings.get(idOf(key)).value;
  },
});

/** Its transitions run one at a time, each to its end. */
export class Fiber {
  /** One of pending, loading, active, failed, unloading and disposed. */
  state = "pending";
  /** Why it last failed to activate, or to be undone. */
  error;
  #parent;
  #component;
  #config;
  #needs;
  #disposer;
  #tried = null; // the bindings that it is active with, or has failed with
  #activation = null;
  #moving = null;
  #isUnmounted = false;

  constructor(parent, component, config) {
    this.#parent = parent;
    this.#component = component;
    this.#config = config;
    this.#needs = (component.inject ?? []).map(idOf);
    this.#disposer = parent.effect(() => {
      const unwatch = parent._services.watch(this.#needs, () => this.#look());
      this.#look();
      return () => this.#detach(unwatch);
    });
  }

  get active() {
    return this.state === "active";
  }

  get missing() {
    return this.#needs.filter((id) => !this.#parent._binding(id));
  }

  /** Wait until it has nothing left to do. */
  async settled() {
    while (this.#moving) await this.#moving;
  }

  /** For good, together with all that it has mounted. Throws if an inverse does. */
  unmount() {
    return this.#disposer();
  }

  async #detach(unwatch) {
    const earlier = this.error;
    this.#isUnmounted = true;
    this.#look();
    await this.settled();
    unwatch();
    this.state = "disposed";
    if (this.error instanceof AggregateError && this.error !== earlier) throw this.error;
  }

  #wanted() {
    if (this.#isUnmounted || this.missing.length) return null;
    return new Map(this.#needs.map((id) => [id, this.#parent._binding(id)]));
  }

  #look() {
    if (!isSame(this.#wanted(), this.#tried)) this.#moving ??= Promise.resolve().then(() => this.#move());
  }

  async #move() {
    for (let wanted; !isSame((wanted = this.#wanted()), this.#tried);) {
      const wasActive = this.#activation !== null;
      if (!wasActive && wanted && !this.#parent.isDisposed) {
        await this.#activate(wanted);
        continue;
      }
      if (wasActive) await this.#deactivate();
      this.#tried = null;
      this.state = "pending";
      if (!wasActive) break;
    }
    this.#moving = null;
  }

  async #activate(bindings) {
    const context = new Context(this.#parent);
    const released = Promise.withResolvers();
    this.#activation = { context, released };
    [this.#tried, this.state, this.error] = [bindings, "loading", undefined];
    for (const binding of bindings.values()) binding.holders.add(released.promise);
    try {
      const inverse = await this.#component.apply(context, viewOf(bindings), this.#config);
      context.effect(() => inverse);
      await context.settle();
      this.state = "active";
    } catch (thrown) {
      await this.#deactivate();
      [this.state, this.error] = ["failed", asError(thrown)];
    }
  }

  async #deactivate() {
    const { context, released } = this.#activation;
    this.state = "unloading";
    await context.dispose().catch((error) => (this.error = error));
    this.#activation = null;
    for (const binding of this.#tried.values()) binding.holders.delete(released.promise);
    released.resolve();
  }
}
