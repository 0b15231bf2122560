// A host of MCP Apps, made of the official bridge and client. It shows an App as the specification says: in a sandbox,
// under the policy that its resource asks for.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AppBridge, PostMessageTransport, getToolUiResourceUri } from "@modelcontextprotocol/ext-apps/app-bridge";

window.show = async (url, token, name, given) => {
  const about = { name: "host", version: "1" };
  const client = new Client(about);
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const tool = (await client.listTools()).tools.find((each) => each.name === name);
  const [{ text, mimeType, _meta }] = (await client.readResource({ uri: getToolUiResourceUri(tool) })).contents;
  const from = `'unsafe-inline' ${_meta.ui.csp.resourceDomains.join(" ")}`;
  const policy = `default-src 'none'; script-src ${from}; style-src ${from}; img-src data: ${from.slice(16)}`;

  const frame = Object.assign(document.createElement("iframe"), { sandbox: "allow-scripts allow-forms", id: given.id });
  frame.style.width = "600px";
  document.body.append(frame);
  const capabilities = { serverTools: {}, serverResources: {}, openLinks: {} };
  const bridge = new AppBridge(client, about, capabilities, { hostContext: { theme: "dark" } });
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  bridge.oninitialized = async () => {
    await bridge.sendToolInput({ arguments: given });
    await bridge.sendToolResult(await client.callTool({ name, arguments: given }));
  };
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = text.replace("<head>", `<head><meta http-equiv="content-security-policy" content="${policy}">`);
  return mimeType;
};
