// Provides shell:conversation: the open conversation, for the chat and for any Component that wants to take part.

import { listen } from "../lib/dom.js";
import { MODE, hashOf, kept, newId, route } from "../lib/place.js";
import { Signal } from "../lib/signal.js";
import { Thread } from "../lib/thread.js";

export default {
  name: "conversation",
  inject: ["shell:api", "shell:host"],
  apply(ctx, view) {
    const [api, news] = [view.get("shell:api"), new Signal([])];
    const userId = view.get("shell:host").value.user.id;
    const lastThread = `thread of ${userId}`;
    let thread, scope, opened;

    function tell() {
      if (thread.place.thread && thread.isLoaded) kept.set(lastThread, thread.place.thread);
      news.set(thread.messages);
    }

    function open(place) {
      const hash = place.thread ? hashOf("chat", place.thread) : hashOf("session", place.session);
      if (hash === opened) return;
      scope?.dispose();
      [opened, scope] = [hash, ctx.child()];
      thread = new Thread(scope, api, userId, place, tell);
      thread.sendTheRest();
      tell();
    }

    function followRoute() {
      const [name, id] = route();
      if (name === "session" && id) open({ session: id });
      else if (name === "chat" && id) open({ thread: id });
      else if (!thread) open({ thread: kept.get(lastThread) ?? `web-${newId()}` });
      if (name === "chat" && !id && MODE === "whole") history.replaceState(null, "", opened); // a reload stays here
    }

    function go(name) {
      open({ thread: name });
      if (MODE !== "app") location.hash = opened;
    }

    /** Resolves when the turn has ended or needs a person. */
    async function send(text, files) {
      const [asked, ended] = [thread, Promise.withResolvers()];
      if (asked.isLoaded && !asked.place.thread) throw new Error("This session cannot be continued here; fork it");
      const id = await asked.send(text, files);
      const isRunning = () => thread === asked && asked.turns.some((turn) => turn.id === id && !turn.approvals.length);
      const stop = news.subscribe(() => isRunning() || ended.resolve());
      await ended.promise.finally(stop);
    }

    followRoute();
    listen(ctx, window, "hashchange", followRoute);
    ctx.provide("shell:conversation", {
      send,
      subscribe: (listener) => news.subscribe(listener),
      get messages() {
        return news.value;
      },
      get thread() {
        return thread;
      },
      begin: () => go(`web-${newId()}`),
      fork: async (at) => go((await api.post("api/shell/fork", { ...thread.place, at })).thread),
    });
  },
};
