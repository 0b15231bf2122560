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

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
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
  for (const [key, { element }] of before) if (now.get(key)?.element !== element) element.remove();
  let next = container.firstChild;
  for (const { element } of now.values()) {
    if (element === next) next = next.nextSibling;
    else container.insertBefore(element, next);
  }
  keptIn.set(container, now);
  return container;
}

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
