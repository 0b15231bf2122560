// An answer that is being written, built from the chunks of a Task's stream.

export class Answer {
  parts = [];
  #byId = new Map();

  /** How much it holds, by which a replayed stream is known to have caught up. */
  get size() {
    return this.parts.reduce((sum, part) => sum + 1 + (part.text?.length ?? 0), 0);
  }

  get approvals() {
    return this.parts.flatMap((part) => part.approval?.id ?? []);
  }

  /** How it ended is not taken from the stream, which also ends when its server does. The store tells that. */
  take(chunk) {
    const { type, id, toolCallId, data } = chunk;
    if (type === "text-start" || type === "reasoning-start") this.#put(id, { kind: type.split("-")[0], text: "" });
    else if (type.endsWith("-delta")) this.#byId.get(id).text += chunk.delta;
    else if (type === "data-retry") this.#takeBack(data.kind);
    else if (type === "tool-input-available")
      this.#put(toolCallId, { kind: "tool", name: chunk.toolName, input: chunk.input });
    else if (type === "tool-output-available") this.#amend(toolCallId, { output: chunk.output });
    else if (type === "tool-output-error") this.#amend(toolCallId, { output: chunk.errorText, isError: true });
    else if (type === "data-progress") this.#amend(data.toolCallId, { progress: data.text });
    else if (type === "data-approval") this.#byId.set(id, data);
    else if (type === "tool-approval-request") this.#amend(toolCallId, { approval: this.#byId.get(chunk.approvalId) });
    else if (type === "data-ui-resource") this.#put(id, { kind: "resource", ...data });
    else if (type === "file") this.#put(chunk.url, fileOf(chunk));
  }

  #put(id, part) {
    if (this.#byId.has(id)) return this.#amend(id, part);
    this.#byId.set(id, part);
    this.parts.push(part);
  }

  #amend(id, fields) {
    Object.assign(this.#byId.get(id) ?? {}, fields);
  }

  #takeBack(kind) {
    const index = this.parts.findLastIndex((part) => part.kind === kind);
    if (index >= 0) this.parts.splice(index, 1);
  }
}

const fileOf = ({ url, mediaType }) => ({
  kind: "file",
  url,
  mediaType,
  name: decodeURIComponent(url.split("/").pop()),
});
