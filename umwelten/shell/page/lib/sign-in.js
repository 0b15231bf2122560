// The form that asks for a key or a token.

import { h } from "./dom.js";

/** Gives the function that takes the form away. */
export function signIn({ name, auth }, api) {
  const what = !auth.includes("jwt") ? "API key" : auth === "jwt" ? "Token" : "Token or API key";
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const fault = h("p.error", { role: "alert" }, api.token() && "Your sign-in has ended.");

  async function onsubmit(event) {
    event.preventDefault();
    const token = input.value
      .trim()
      .replace(/^bearer\s+/i, "")
      .replace(/^["']|["']$/g, "");
    try {
      const { user } = /^[ -~]+$/.test(token) ? await api.get("shell/manifest.json", { token }) : {};
      if (user) return await api.signIn(token);
      fault.textContent = "That was not accepted. It may be mistyped, or have expired.";
    } catch (error) {
      fault.textContent = error.message;
    }
    input.select();
  }

  const hint = auth.includes("jwt")
    ? ["Whoever runs this agent makes a token with ", h("code", {}, "umwelten token NAME"), "."]
    : ["It is the server's ", h("code", {}, "HABITAT_API_KEY"), "."];
  const form = h(
    "form.sign-in",
    { onsubmit },
    h("h1", {}, `Sign in to ${name}`),
    h("label", {}, what, input),
    fault,
    h("button.primary", { type: "submit" }, "Sign in"),
    h("p.muted", {}, hint),
  );
  document.body.append(form);
  if (parent === window) input.focus();
  return () => form.remove();
}
