// Who provides each Service in each realm, and who has to hear of a change.

/** The Substrate was used in a way that it forbids. */
export class SubstrateError extends Error {
  name = "SubstrateError";
}

/** Two keys with one id are the same key. */
export const serviceKey = (id) => Object.freeze({ id });

/** A bare string names a Service too. */
export const idOf = (key) => (typeof key === "string" ? key : key.id);

/** Shared by all contexts of a tree. A binding is `{value, isLeaving, holders}`. */
export class Services {
  bindings = new Map();
  #watchers = new Map();

  /** Gives the function that ends the watch. */
  watch(ids, onChange) {
    this.#watchers.set(onChange, ids);
    return () => this.#watchers.delete(onChange);
  }

  changed(id) {
    for (const [onChange, ids] of [...this.#watchers]) if (ids.includes(id)) onChange();
  }

  /** Wait for its dependents alone. Any other may be waiting for us. */
  async drain(id, binding) {
    binding.isLeaving = true;
    this.changed(id);
    await Promise.all(binding.holders);
  }
}
