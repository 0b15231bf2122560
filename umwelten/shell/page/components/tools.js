// Provides shell:tools: the Habitat's tools over MCP, under the same approvals as when the model calls them.

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export default {
  name: "tools",
  inject: ["shell:api"],
  apply(ctx, view) {
    const api = view.get("shell:api");
    ctx.provide("shell:tools", {
      /** Gives the result, parsed if it is JSON. Throws if the tool failed, or waits for an approval. */
      async call(name, args = {}) {
        const { content, isError } = await api.mcp("tools/call", { name, arguments: args });
        const text = content.flatMap((block) => block.text ?? []).join("\n");
        if (isError) throw new Error(text);
        return parsed(text);
      },
    });
  },
};
