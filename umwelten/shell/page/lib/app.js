// The page as an MCP App. It has no token and no network of its own, and asks its host for everything.

import { ApiError } from "./api.js";
import { pageHeight } from "./solo.js";

const PROTOCOL = "2026-01-26";
const METHOD_NOT_FOUND = -32601;

export async function joinHost() {
  const [waiting, html] = [new Map(), document.documentElement];
  let lastId = 0;
  const send = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
  const request = (method, params) =>
    new Promise((resolve, reject) => {
      waiting.set(++lastId, ({ result, error }) =>
        error ? reject(new ApiError(error.message, 400)) : resolve(result),
      );
      send({ id: lastId, method, params });
    });
  const refuse = async () => {
    throw new ApiError("Open the Shell in a browser for this", 403);
  };
  const api = {
    isDirect: false,
    onChange: () => {},
    token: () => null,
    fetch: refuse,
    post: refuse,
    mcp: request,
    get: async (path) =>
      JSON.parse((await request("resources/read", { uri: `ui://shell/data/${path}` })).contents[0].text),
  };
  const frame = { api, target: html.dataset.target, tell() {} };
  const follow = (context) => context?.theme && (html.dataset.theme = context.theme);

  addEventListener("message", ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return;
    const { id, method, params } = data;
    if (!method) {
      waiting.get(id)?.(data);
      waiting.delete(id);
    } else if (id !== undefined) {
      const isKnown = ["ping", "ui/resource-teardown"].includes(method);
      send(isKnown ? { id, result: {} } : { id, error: { code: METHOD_NOT_FOUND, message: `No method ${method}` } });
    } else if (method === "ui/notifications/host-context-changed") {
      follow(params);
    } else if (method === "ui/notifications/tool-input" && !html.dataset.target) {
      frame.target = params.arguments?.id;
      api.onChange();
    }
  });
  addEventListener("click", (event) => {
    const link = event.target.closest?.("a[href^=http]");
    if (!link) return;
    event.preventDefault();
    request("ui/open-link", { url: link.href }).catch(() => {});
  });

  const about = { appInfo: { name: "Umwelten Shell", version: "1" }, appCapabilities: {}, protocolVersion: PROTOCOL };
  follow((await request("ui/initialize", about)).hostContext);
  send({ method: "ui/notifications/initialized" });
  html.dataset.framed = "";
  const tellSize = () => send({ method: "ui/notifications/size-changed", params: { height: pageHeight() } });
  new ResizeObserver(tellSize).observe(html);
  return frame;
}
