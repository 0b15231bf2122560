// Whether the Habitat can answer, what it is doing, where it is reached, and what is broken in this page.

import { fill, h } from "../lib/dom.js";
import { dotted, moment } from "../lib/format.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { MODE } from "../lib/place.js";
import { badge, facts } from "../lib/widgets.js";

const PROTOCOLS = { a2a: "A2A", mcp: "MCP", chat: "Chat", openai: "OpenAI", openapi: "OpenAPI" };
const SIGN_INS = {
  open: "None; it answers only on this machine",
  bearer: "API key",
  jwt: "Tokens",
  "jwt+bearer": "Tokens or API key",
};

function draw([status, { tasks, startedAt }, about, problems], body) {
  const lacks = [
    !status.model && "No model is chosen.",
    ...status.missingSecrets.map((name) => `The secret ${name} is missing.`),
  ];
  fill(
    body,
    [...lacks, ...problems].map((text) => text && h("p.notice.error", {}, text)),
    facts([
      ["Habitat", [status.name, " ", status.ready ? badge("Ready", "good") : badge("Not ready", "bad")]],
      ["Model", status.model?.replace("/", ":")],
      [
        "Tasks",
        dotted(
          `${tasks.active} running`,
          tasks.interrupted && `${tasks.interrupted} waiting for a person`,
          `${tasks.total} in all`,
        ),
      ],
      ["Up since", moment(startedAt)],
      ["Sign-in", SIGN_INS[about.auth]],
      ["Version", about.version],
    ]),
    MODE === "whole" && [
      h("h2", {}, "Addresses"),
      facts(Object.entries(PROTOCOLS).map(([key, name]) => [name, h("code", {}, about.endpoints[key])])),
    ],
  );
}

export default {
  name: "status",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const [api, host] = [view.get("shell:api"), view.get("shell:host")];
    const broken = () =>
      (host.value.components ?? []).flatMap(({ id, error }) => (error ? `The Component ${id} failed: ${error}` : []));
    const load = () =>
      Promise.all([
        ...["status", "activity", "manifest"].map((name) => api.get(`api/${name}`)),
        [...host.value.problems, ...broken()],
      ]);
    const { refresh } = panel(ctx, view, { id: "status", title: "Status", load, draw });
    return host.subscribe(refresh);
  },
};
