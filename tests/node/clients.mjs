// The official JavaScript clients against a running Habitat. Prints what each saw, as JSON.
import { randomUUID } from "node:crypto";
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";

const [url, token, target] = process.argv.slice(2);
const headers = { authorization: `Bearer ${token}` };
const fetchImpl = (input, init = {}) => {
  const sent = new Headers(init.headers);
  sent.set("authorization", headers.authorization);
  return fetch(input, { ...init, headers: sent });
};
const deploy = (suffix) => JSON.stringify([["deploy", { target: target + suffix }]]);

async function connect(name) {
  const { ClientFactory, JsonRpcTransportFactory } = await import(`${name}/client`);
  return new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })] }).createFromUrl(url);
}

async function version1() {
  const { Role, TaskState } = await import("@a2a-js/sdk");
  const client = await connect("@a2a-js/sdk");
  const request = (value, rest) => ({
    message: { messageId: randomUUID(), role: Role.ROLE_USER, parts: [{ content: { $case: "text", value } }], ...rest },
  });
  let streamed = "";
  for await (const { payload } of client.sendMessageStream(request("STORY 12 0.01"))) {
    if (payload.$case === "artifactUpdate") streamed += payload.value.artifact.parts[0].content.value;
  }
  const parked = await client.sendMessage(request(deploy("-1")));
  await client.sendMessage(request("yes", { taskId: parked.id }));
  const done = await client.getTask({ id: parked.id });
  const slow = await client.sendMessage({ ...request("STORY 900 0.1"), configuration: { returnImmediately: true } });
  const canceled = await client.cancelTask({ id: slow.id });
  return {
    streamed,
    states: [parked, done, canceled].map((task) => TaskState[task.status.state]),
    answer: done.artifacts[0].parts[0].content.value,
    listed: (await client.listTasks({ status: TaskState.TASK_STATE_UNSPECIFIED })).totalSize,
  };
}

async function version03() {
  const client = await connect("a2a-js-0.3");
  const request = (text, rest) => ({
    message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }], ...rest },
  });
  let streamed = "";
  for await (const event of client.sendMessageStream(request("STORY 12 0.01"))) {
    if (event.status?.state === "working") streamed += event.status.message?.parts[0].text ?? "";
  }
  const parked = await client.sendMessage(request(deploy("-03")));
  const done = await client.sendMessage(request("yes", { taskId: parked.id }));
  return { streamed, states: [parked, done].map((task) => task.status.state), answer: done.status.message.parts[0].text };
}

class State {
  status = "ready";
  messages = [];
  pushMessage = (message) => this.messages.push(message);
  popMessage = () => this.messages.pop();
  replaceMessage = (index, message) => (this.messages[index] = message);
  snapshot = (thing) => structuredClone(thing);
}

async function vercel() {
  let drops = false;
  const flaky = async (input, init) => {
    const response = await fetch(input, init);
    if (!drops) return response;
    drops = false;
    const cut = new TransformStream({
      transform(bytes, out) {
        if (new TextDecoder().decode(bytes).includes("w9")) out.error(new TypeError("network error"));
        else out.enqueue(bytes);
      },
    });
    return new Response(response.body.pipeThrough(cut), response);
  };
  const chat = new (class extends AbstractChat {})({
    state: new State(),
    transport: new DefaultChatTransport({ api: `${url}/api/chat`, headers, fetch: flaky }),
  });
  const seen = {};
  const note = (name) => (seen[name] = structuredClone({ parts: chat.lastMessage.parts, error: chat.error?.message }));
  for (const [name, text] of Object.entries({
    think: "THINK",
    tools: JSON.stringify([["read_file", { path: "nope" }], ["chart", { title: "t" }], ["publish_artifact", { path: "notes.md" }]]),
    failed: "FAIL",
  })) {
    await chat.sendMessage({ text });
    note(name);
  }
  const delegated = JSON.stringify([["agent_ask", { agentId: "coach", message: deploy("-sub") }]]);
  for (const [name, text] of Object.entries({ own: deploy("-chat"), delegated })) {
    await chat.sendMessage({ text });
    const asked = chat.lastMessage.parts.find((part) => part.state === "approval-requested");
    await chat.addToolApprovalResponse({ id: asked.approval.id, approved: true });
    await chat.sendMessage();
    note(name);
    seen[name].asksAgain = lastAssistantMessageIsCompleteWithApprovalResponses(chat);
  }
  drops = true;
  await chat.sendMessage({ text: "STORY 30 0.02" });
  note("dropped");
  await chat.resumeStream();
  note("resumed");
  return { ...seen, messages: chat.messages.length };
}

console.log(JSON.stringify({ "1.0": await version1(), 0.3: await version03(), vercel: await vercel() }));
