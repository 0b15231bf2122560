// Making elements. Text only ever becomes a text node here, so it cannot become markup.

/** `h("a.quiet", {href, onclick}, "text", child)`. Children that are false, null or "" are left out. */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  if (name === "button") element.type = "button";
  for (const [key, value] of Object.entries(properties)) {
    if (value == null) continue;
    if (key === "style") Object.assign(element.style, value);
    else if (key.includes("-") || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, children);
}

/** A child that is already there is not taken out, and so keeps its focus. */
export function fill(element, ...given) {
  const children = given.flat(Infinity).filter((child) => child || child === 0);
  const staying = element.firstChild && new Set(children);
  for (const child of [...element.childNodes]) if (!staying.has(child)) child.remove();
  let next = element.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else next ? next.before(child) : element.append(child);
  }
  return element;
}

const keptIn = new WeakMap();

/**
 * Make a container's children match `items`, touching only those that differ, so that focus, selection and frames
 * survive. `make(item)` gives an element. If that has an `update(item)`, it is given a change and not made anew.
 */
export function sync(container, items, keyOf, make) {
  const [before, now] = [keptIn.get(container) ?? new Map(), new Map()];
  items.forEach((item, index) => {
    const key = keyOf(item, index);
    const known = before.get(key);
    let element = known?.element;
    if (known && known.item !== item && JSON.stringify(known.item) !== JSON.stringify(item)) {
      element = element.update ? (element.update(item), element) : undefined;
    }
    now.set(key, { item, element: element ?? make(item) });
  });
  keptIn.set(container, now);
  return fill(
    container,
    Array.from(now.values(), ({ element }) => element),
  );
}

export const hasKeyboard = () => matchMedia("(hover: hover)").matches;

export function listen(ctx, target, type, listener) {
  return ctx.effect(() => {
    target.addEventListener(type, listener);
    return () => target.removeEventListener(type, listener);
  });
}

/** Keep a ResizeObserver or a MutationObserver for as long as the context lives. */
export function observe(ctx, observer, target, options) {
  return ctx.effect(() => (observer.observe(target, options), () => observer.disconnect()));
}

/** Put a Component's element into the region, for as long as its context lives. */
export function place(ctx, view, id, element) {
  element.dataset.component = id;
  ctx.effect(() => (view.get("shell:region").append(element), () => element.remove()));
  return element;
}
