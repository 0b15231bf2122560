// The Service shell:api: this server's routes, called as the person who is signed in.

import { BASE, kept } from "./place.js";

/** Without a `status`, the server was not reached. */
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may work in a moment. A proxy answers 502 while the server restarts. */
  get isPassing() {
    return [undefined, 502, 503, 504].includes(this.status);
  }
}

export const withQuery = (path, fields) =>
  `${path}?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null))}`;

export function httpApi() {
  let lent;
  const api = {
    /** False inside a host of MCP Apps, where routes can only be read. */
    isDirect: true,
    onChange: () => {},
    token: () => lent ?? kept.get("token"),

    /** A token that a framing page lends is never stored. */
    signIn(token, { isLent = false } = {}) {
      isLent ? (lent = token) : kept.set("token", token);
      return api.onChange();
    },

    /** Gives the Response, or throws an ApiError with the server's reason. */
    async fetch(path, { body, headers, token = api.token(), ...options } = {}) {
      const url = new URL(path, BASE);
      if (url.origin !== BASE.origin) throw new ApiError(`${url.origin} is not this server`, 400);
      headers = { ...headers, ...(token && { authorization: `Bearer ${token}` }) };
      if (body !== undefined) {
        Object.assign(options, { method: "POST", body: JSON.stringify(body) });
        headers["content-type"] = "application/json";
      }
      const response = await fetch(url, { headers, ...options }).catch(() => {
        throw new ApiError("The server cannot be reached");
      });
      if (response.ok) return response;
      if (response.status === 401) api.onChange();
      const { error } = await response.json().catch(() => ({}));
      throw new ApiError(error?.message ?? error ?? `The server answered ${response.status}`, response.status);
    },

    async get(path, options) {
      const response = await api.fetch(path, { signal: AbortSignal.timeout(60_000), ...options });
      return response.json().catch(() => {
        throw new ApiError("The server's answer broke off");
      });
    },

    post: (path, body = {}) => api.get(path, { body }),

    async mcp(method, params) {
      const body = { jsonrpc: "2.0", id: 1, method, params };
      const response = await api.fetch("mcp", { body, headers: { accept: "application/json, text/event-stream" } });
      const isStream = response.headers.get("content-type").includes("event-stream");
      for await (const replies of isStream ? eventsOf(response) : [[await response.json()]]) {
        const reply = replies.find(({ id }) => id === 1);
        if (reply?.error) throw new ApiError(reply.error.message, 400);
        if (reply) return reply.result;
      }
      throw new ApiError("The server's answer broke off");
    },
  };
  return api;
}

/** The JSON of server-sent events, in the batches in which they arrive. */
export async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done;) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice(6)));
  }
}
