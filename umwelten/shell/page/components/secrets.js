// Secrets can be set and removed here. No route gives a value back, so none is ever shown.

import { fill, h } from "../lib/dom.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { acting, badge, empty } from "../lib/widgets.js";

export default {
  name: "secrets",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const api = view.get("shell:api");
    const name = h("input", {
      required: true,
      autocomplete: "off",
      autocapitalize: "characters",
      spellcheck: false,
      placeholder: "TAVILY_API_KEY",
    });
    const value = h("input", { type: "password", required: true, autocomplete: "new-password" });
    const said = h("p.muted", { role: "status" }, "A value is never shown again, here or to the model.");

    async function store(secret, given) {
      await api.post("api/shell/secrets", { name: secret, value: given });
      said.textContent = `${secret} is ${given === null ? "removed" : "saved"}.`;
      await refresh();
    }

    const onsubmit = acting(async () => (await store(name.value.trim(), value.value), form.reset()));
    const form = h(
      "form.fields",
      { onsubmit },
      h("label", {}, "Name", name),
      h("label", {}, "Value", value),
      h("button.primary", { type: "submit" }, "Save"),
    );

    function row(secret, isStored, wanted) {
      const remove = acting(
        () => confirm(`Remove ${secret}? Its value cannot be brought back.`) && store(secret, null),
      );
      const verb = isStored ? "Replace" : "Set";
      const state = wanted?.configured
        ? badge("From the environment")
        : wanted?.required
          ? badge("Missing", "bad")
          : badge("Optional");
      return h(
        "div.item.wrapping",
        {},
        h("span.text", {}, h("code.title", {}, secret), wanted?.description && h("span.muted", {}, wanted.description)),
        !isStored && state,
        h(
          "button.quiet",
          { "aria-label": `${verb} ${secret}`, onclick: () => ((name.value = secret), value.focus()) },
          verb,
        ),
        isStored && h("button.quiet.error", { "aria-label": `Remove ${secret}`, onclick: remove }, "Remove"),
      );
    }

    function draw({ secrets, requiredSecrets }, body) {
      const wanted = new Map(requiredSecrets.map((each) => [each.name, each]));
      const rows = [...new Set([...wanted.keys(), ...secrets])].map((each) =>
        row(each, secrets.includes(each), wanted.get(each)),
      );
      fill(
        body,
        form,
        said,
        rows.length ? h("div.list", {}, rows) : empty("No secrets yet", "Keys for models and tools are kept here."),
      );
    }

    const { refresh } = panel(ctx, view, {
      id: "secrets",
      title: "Secrets",
      load: () => api.get("api/settings"),
      draw,
      ms: 10_000,
    });
  },
};
