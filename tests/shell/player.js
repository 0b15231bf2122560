// Plays one of tests/substrate/vectors.json on the browser's Substrate. The twin of Player in test_vectors.py.
async (steps) => {
  const { Loader, SubstrateError, createContext, mount, serviceKey } = await import("/shell/substrate/index.js");
  const [seen, modules, fibers, disposers, contexts] = [[], {}, {}, {}, { root: createContext() }];
  const loader = new Loader(contexts.root, async (url) => modules[url] ?? Promise.reject(new Error(url)));
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  function setup({ name, fails, slow }) {
    function act(verb, phase) {
      seen.push(`${verb} ${name}`);
      if (fails === phase) throw new Error(name);
    }
    const now = () => (act("do", "setup"), () => act("undo", "undo"));
    return slow ? () => pause(20).then(now) : now;
  }

  const component = ({ name, inject = [], slow, provides, mounts, reads, failsWith }) => ({
    inject: inject.map(serviceKey),
    async apply(context, view, config) {
      const words = () => [name, ...inject.map((key) => view.get(key)), ...(config ? [config] : [])];
      const tell = (verb) => pause(slow ? 5 : 0).then(() => seen.push([verb, ...words()].join(" ")));
      await tell("start");
      context.effect(() => () => tell("stop"));
      if (provides) context.provide(provides, name);
      if (mounts) fibers[mounts] = mount(context, component({ name: mounts }));
      if (reads) view.get(reads);
      if (words().includes(failsWith)) throw new Error(name);
    },
  });

  const line = ({ id, generation, fiber, error }) =>
    `${id} ${generation} ${fiber?.state ?? "none"}${error ? " error" : ""}`;
  const acts = {
    child: (context, { name }) => (contexts[name] = context.child()),
    effect: (context, step) => (disposers[step.name] = context.effect(setup(step))),
    provide: (context, { name, key, value }) => (disposers[name] = context.provide(serviceKey(key), value)),
    isolate: (context, { name, key, realm }) => (disposers[name] = context.isolate(serviceKey(key), realm)),
    undo: (_, { name }) => disposers[name](),
    get: (context, { key }) => seen.push(context.get(serviceKey(key)) ?? "nothing"),
    mount: (context, step) => (fibers[step.name] = mount(context, component(step))),
    unmount: (_, { name }) => fibers[name].unmount(),
    state: (_, { name }) => seen.push([fibers[name].state, ...fibers[name].missing].join(" ")),
    publish: (_, step) => (modules[step.url] = component(step)),
    load: (_, { entries }) => loader.apply(entries),
    reload: (_, { name }) => loader.reload(name),
    entries: () => seen.push(...loader.entries().map(line)),
    dispose: (context) => context.dispose(),
    settle: (context) => context.settle(),
  };

  const all = [];
  for (const step of steps) {
    try {
      await acts[step.do](contexts[step.on ?? "root"], step);
    } catch (error) {
      const kind = error instanceof SubstrateError ? error.name : error.message;
      seen.push(`throws ${error instanceof AggregateError ? `a group of ${error.errors.length}` : kind}`);
    }
    for (let round = 0; round < 3; round++) for (const fiber of Object.values(fibers)) await fiber.settled();
    all.push(seen.splice(0));
  }
  return all;
};
