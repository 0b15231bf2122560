// A value that tells its subscribers of changes, and work that is done again and again.

export class Signal {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  /** Calls `listener` now, and after each change. Gives the function that ends that. */
  subscribe(listener) {
    listener(this.value);
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  set(value) {
    this.value = value;
    for (const listener of [...this.#listeners]) {
      try {
        listener(value);
      } catch (error) {
        reportError(error); // and the others still hear
      }
    }
  }

  update(fields) {
    const value = { ...this.value, ...fields };
    if (JSON.stringify(value) !== JSON.stringify(this.value)) this.set(value);
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Now, every `ms`, and when the tab is shown; never twice at once. Gives the function that asks for a run at once. */
export function repeat(ctx, work, ms) {
  let [running, next, timer] = [Promise.resolve()];
  const now = () =>
    (next ??= running.then(async () => {
      [running, next] = [next, undefined];
      clearTimeout(timer);
      if (ctx.isDisposed) return;
      await work().catch(reportError);
      timer = setTimeout(now, ms);
    }));
  ctx.effect(() => {
    document.addEventListener("visibilitychange", now);
    return () => (document.removeEventListener("visibilitychange", now), clearTimeout(timer));
  });
  now();
  return now;
}
