// Loads one handler, and describes or calls it. The order comes on stdin; the outcome goes to a file, so that
// whatever the handler prints is only output.
import { readFileSync, writeFileSync } from "node:fs";
import * as modules from "node:module";
import { pathToFileURL } from "node:url";

const order = JSON.parse(readFileSync(0, "utf8"));

// NODE_PATH serves `require` alone. This lets `import` fall back on the same packages.
if (process.env.NODE_PATH) {
  const parentURL = pathToFileURL(`${process.env.NODE_PATH}/`).href;
  const hooks = `export async function resolve(name, context, next) {
    try { return await next(name, context); }
    catch (error) {
      if (!/^(ai|zod)($|[/])/.test(name)) throw error;
      return next(name, { ...context, parentURL: ${JSON.stringify(parentURL)} });
    }
  }`;
  modules.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
}

const habitat = {
  workDir: order.workDir,
  sessionsDir: order.sessionsDir,
  getWorkDir: () => order.workDir,
  getSessionsDir: () => order.sessionsDir,
  getConfig: () => order.config,
  getAgents: () => order.config.agents,
  getAgent: (wanted) => order.config.agents.find((agent) => agent.id === wanted || agent.name === wanted),
  getSecret: (name) => process.env[name],
  isSecretAvailable: (name) => Boolean(process.env[name]),
};

async function loadTool() {
  const loaded = await import(pathToFileURL(order.source).href);
  const exported = loaded.default?.default ?? loaded.default;
  const tool = typeof exported === "function" ? await exported(habitat) : exported;
  if (typeof tool?.execute !== "function") {
    throw new Error("its default export is neither a tool with an execute function nor a function that makes one");
  }
  return tool;
}

async function schemaOf(tool) {
  const given = tool.inputSchema ?? tool.parameters ?? {};
  if (given["~standard"]?.jsonSchema) return given["~standard"].jsonSchema.input({ target: "draft-07" });
  if (given["~standard"] || typeof given === "function") return (await import("ai")).asSchema(given).jsonSchema;
  return given.jsonSchema ?? given;
}

async function checked(tool, values) {
  const standard = (tool.inputSchema ?? tool.parameters)?.["~standard"];
  if (!standard) return values;
  const { value, issues } = await standard.validate(values);
  if (issues) throw new Error(issues.map((issue) => `${issue.path?.join(".") ?? ""}: ${issue.message}`).join("; "));
  return value;
}

async function act() {
  const tool = await loadTool();
  if (!order.call) {
    const { $schema, ...schema } = await schemaOf(tool);
    return { description: tool.description, schema };
  }
  const values = await checked(tool, order.call.arguments);
  let result = await tool.execute(values, { toolCallId: order.call.id, messages: [] });
  if (result?.[Symbol.asyncIterator]) for await (const piece of result) result = piece;
  return { result };
}

const outcome = await act().catch((error) => ({ error: String(error), stack: error?.stack }));
writeFileSync(order.outcome, JSON.stringify(outcome, (_, value) => (typeof value === "bigint" ? String(value) : value)));
process.exit(0);
