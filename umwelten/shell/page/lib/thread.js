// One open conversation. The store says what is in it, and the stream of its running Task adds what is being written.

import { Answer } from "./answer.js";
import { ApiError, eventsOf, withQuery } from "./api.js";
import { Outbox } from "./outbox.js";
import { newId } from "./place.js";
import { pause, repeat } from "./signal.js";

const LOOK_MS = 2000;
const REFOLLOW_MS = 1000;

const dataUrlOf = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new ApiError(`${file.name} cannot be read`, 400));
    reader.readAsDataURL(file);
  });

export class Thread {
  sessionId;
  /** The position of the first message that is loaded. */
  start = 0;
  isLoaded = false;
  /** Why it cannot be shown. */
  fault;
  /** Unfinished Tasks, in order: `{id, state, waitingFor, approvals, sent, answer}`. */
  turns = [];
  #past = [];
  #unsent = [];
  #notes = [];
  #stamp = "";
  #following;
  #followedAt = 0;
  #sending = Promise.resolve();
  #ctx;
  #api;
  #userId;
  #changed;

  /** `place` is `{thread}` or `{session}`. A session that the caller may go on with becomes its thread. */
  constructor(ctx, api, userId, place, changed) {
    [this.#ctx, this.#api, this.#userId, this.place] = [ctx, api, userId, place];
    this.#changed = () => ctx.isDisposed || changed();
    ctx.effect(() => () => this.#following?.abort());
    this.refresh = repeat(ctx, () => this.#look(), LOOK_MS);
  }

  get messages() {
    const running = this.turns.flatMap(({ id, state, waitingFor, sent, answer }, index) => {
      const [prompt, ...steering] = sent.map((message) => ({ ...message, taskId: id }));
      const parts = answer.parts.map((part) => ({ ...part }));
      const reply = { id, taskId: id, role: "assistant", parts, streaming: true, state, waitingFor };
      return [prompt && { ...prompt, isQueued: index > 0 }, index === 0 && reply, ...steering].filter(Boolean);
    });
    return [...this.#past, ...this.#notes, ...running, ...this.#unsent.map((each) => ({ ...each }))];
  }

  /** Gives the Task's id once the server has the message. That is asked for until it answers, and made only once. */
  send(text, files = [], id = newId()) {
    const shown = files.map(({ name, type }) => ({ kind: "attachment", name, mediaType: type }));
    const message = { id, role: "user", parts: [...shown, ...(text ? [{ kind: "text", text }] : [])] };
    const pending = { ...message, isUnsent: true };
    const release = this.#outbox().hold(id, text, files);
    this.#unsent.push(pending);
    this.#notes = [];
    this.#changed();
    const sent = this.#sending.then(() => this.#deliver(message, text, files, pending));
    this.#sending = sent.catch(() => {});
    return sent.finally(() => {
      release();
      this.#unsent = this.#unsent.filter((each) => each !== pending);
      this.#changed();
      this.refresh();
    });
  }

  /** Send what this tab had not sent when its page was reloaded. One that is refused is shown with the reason. */
  sendTheRest() {
    for (const { id, text } of this.#outbox().left()) {
      this.send(text, [], id).catch((error) => {
        const note = (role, text) => ({ id: newId(), role, parts: [{ kind: "text", text }] });
        this.#notes = [...this.#notes, note("user", text), note("system", `That was not sent: ${error.message}`)];
        this.#changed();
      });
    }
  }

  async loadEarlier() {
    const before = this.start;
    const page = before && (await this.#api.get(withQuery("api/shell/conversation", { ...this.place, before })));
    if (!page || this.start !== before || page.sessionId !== this.sessionId) return;
    [this.start, this.#past] = [page.start, [...page.messages, ...this.#past]];
    this.#changed();
  }

  /** Ask something of a Task, and follow it again at once. */
  async act(taskId, verb, body) {
    try {
      return await this.#api.post(`api/tasks/${taskId}/${verb}`, body);
    } finally {
      this.#followedAt = 0;
      await this.refresh();
    }
  }

  #outbox() {
    return new Outbox(this.#userId, this.place.thread);
  }

  async #deliver(message, text, files, pending) {
    if (!this.#api.isDirect) return this.#askHost(message, text);
    const parts = [{ type: "text", text }];
    for (const file of files) parts.push({ type: "file", filename: file.name, url: await dataUrlOf(file) });
    const body = { threadId: this.place.thread, message: { id: message.id, role: "user", parts } };
    const stopper = new AbortController();
    let response;
    while (!response) {
      response = await this.#api.fetch("api/chat", { body, signal: stopper.signal }).catch((error) => {
        if (!error.isPassing) throw error;
        pending.obstacle = error.message;
        this.#changed();
        return pause(REFOLLOW_MS);
      });
    }
    const id = response.headers.get("x-task-id");
    if (!id) return this.#noteCommand(message, response);
    const turn = { id, state: "submitted", approvals: [], sent: [message], answer: new Answer() };
    const isNew = ![...this.turns.map((each) => each.id), ...this.#past.map((each) => each.taskId)].includes(id);
    if (isNew) this.turns = [...this.turns, turn];
    if (this.turns[0] === turn && !this.#following && !this.#ctx.isDisposed) this.#follow(turn, stopper, response);
    else stopper.abort();
    return id;
  }

  /** The host's call lasts as long as the turn. The message is shown from the store as soon as that has it. */
  async #askHost(message, text) {
    const given = { message: text, contextId: this.place.thread, messageId: message.id };
    await Promise.race([this.#api.mcp("tools/call", { name: "ask", arguments: given }), pause(REFOLLOW_MS)]);
    await this.refresh();
    return this.turns.at(-1)?.id;
  }

  /** The reply to a slash command is in no session. */
  async #noteCommand(message, response) {
    const answer = new Answer();
    for await (const chunks of eventsOf(response)) chunks.forEach((chunk) => answer.take(chunk));
    this.#notes = [message, { id: newId(), role: "assistant", parts: answer.parts }];
  }

  async #look() {
    if (document.hidden && this.isLoaded && !this.turns.length) return;
    const known = new Set(this.turns);
    try {
      const page = await this.#api.get(withQuery("api/shell/conversation", { ...this.place, known: this.#stamp }));
      if (page.messages) this.#take(page, known);
    } catch (error) {
      if (error.isPassing || this.isLoaded) return;
      this.fault = error.message;
      return this.#changed();
    }
    const [turn] = this.turns;
    const isParked =
      turn?.approvals.length && String(turn.approvals.toSorted()) === String(turn.answer.approvals.sort());
    const mayFollow = !this.#following && !this.#ctx.isDisposed && Date.now() - this.#followedAt >= REFOLLOW_MS;
    if (turn?.id && !isParked && mayFollow && this.#api.isDirect) this.#follow(turn, new AbortController());
  }

  /** `known` are the turns that were there when the page was asked for. It cannot speak for later ones. */
  #take(page, known) {
    const earlier = this.#past.filter(({ position }) => position < page.start);
    const joins = page.sessionId === this.sessionId && earlier.length && this.#past.at(-1).end >= page.start;
    if (!joins) this.start = page.start;
    this.#past = [...(joins ? earlier : []), ...page.messages];
    const listed = page.tasks.map((task) => {
      const turn = this.turns.find(({ id }) => id && id === task.id) ?? { answer: new Answer(), approvals: [] };
      return Object.assign(turn, task);
    });
    const isLater = (turn) =>
      !known.has(turn) && !listed.includes(turn) && !this.#past.some((each) => each.taskId === turn.id);
    this.turns = [...listed, ...this.turns.filter(isLater)];
    if (page.thread) this.place = { thread: page.thread };
    [this.#stamp, this.sessionId, this.isLoaded, this.fault] = [page.stamp, page.sessionId, true, undefined];
    this.#changed();
  }

  /** Always from the beginning. What was shown stays until the new stream has caught up with it. */
  async #follow(turn, stopper, response) {
    [this.#following, this.#followedAt] = [stopper, Date.now()];
    const answer = new Answer();
    try {
      response ??= await this.#api.fetch(`api/tasks/${turn.id}/stream`, { signal: stopper.signal });
      for await (const chunks of eventsOf(response)) {
        chunks.forEach((chunk) => answer.take(chunk));
        const isOverdue = answer.size && Date.now() - this.#followedAt > REFOLLOW_MS;
        if (answer.size >= turn.answer.size || isOverdue) turn.answer = answer;
        this.#changed();
      }
      turn.answer = answer;
      if (!answer.approvals.length && this.turns[1]) this.#followedAt = 0;
    } catch {
      // The connection broke. The next look finds out whether there is more to follow.
    }
    this.#following = undefined;
    this.#changed();
    this.refresh();
  }
}
