// What Tasks have published. Each opens to a preview, where its kind allows one.

import { fill, h, sync } from "../lib/dom.js";
import { download, isPicture, pathOf, picture } from "../lib/files.js";
import { dotted, moment } from "../lib/format.js";
import { framedHtml, framedResource } from "../lib/frames.js";
import { markdown } from "../lib/markdown.js";
import { PANEL_SERVICES, panel } from "../lib/panel.js";
import { linkTo } from "../lib/place.js";
import { acting, empty } from "../lib/widgets.js";

const PREVIEW_BYTES = 2 ** 20;

const sizeOf = (bytes) =>
  bytes < 1024
    ? `${bytes} B`
    : bytes < 2 ** 20
      ? `${Math.round(bytes / 1024)} KB`
      : `${(bytes / 2 ** 20).toFixed(1)} MB`;

async function previewOf(api, { id, taskId, name, url, uri, mimeType, size }) {
  if (uri) {
    const { media_type, text } = (await api.get(`api/tasks/${taskId}`)).artifacts.find((each) => each.id === id);
    return framedResource({ uri, mimeType: media_type, text });
  }
  if (isPicture(mimeType) && api.isDirect) return picture(api, pathOf(url), name, mimeType);
  if (!/^text\/|json|xml/.test(mimeType) || size > PREVIEW_BYTES)
    return h("p.muted", {}, "There is no preview of this file.");
  const text = (await (await api.fetch(pathOf(url))).text()).slice(0, PREVIEW_BYTES);
  if (/html|svg/.test(mimeType)) return framedHtml(text, name);
  return mimeType.includes("markdown") ? markdown(text) : h("pre.output", { tabIndex: 0 }, text);
}

function row(api, artifact) {
  const { name, description, mimeType, size, timestamp, url, taskId } = artifact;
  const preview = h("div.preview");
  const save =
    url && api.isDirect && acting(() => download(api, pathOf(url), decodeURIComponent(url.split("/").pop())));
  const links = h(
    "div.row.links",
    {},
    taskId && h("a", linkTo("tasks", taskId), "Show its Task"),
    h("span.grow"),
    save && h("button", { onclick: save }, "Download"),
  );
  const about = h("span.muted", {}, dotted(moment(timestamp), mimeType, size && sizeOf(size)));
  const text = h(
    "span.text",
    {},
    h("span.title", {}, String(name ?? url)),
    description && h("span.clamped", {}, String(description)),
    about,
  );
  const ontoggle = async ({ target }) =>
    fill(
      preview,
      target.open && (await previewOf(api, artifact).catch((error) => h("p.notice.error", {}, error.message))),
    );
  return h("details", { ontoggle }, h("summary.item", {}, text), h("div.inside", {}, preview, links));
}

export default {
  name: "artifacts",
  inject: PANEL_SERVICES,
  apply(ctx, view) {
    const [api, list] = [view.get("shell:api"), h("div.list")];
    const none = empty("No artifacts yet", "Ask the agent to publish a file, a picture or a page.");
    const draw = ({ artifacts }, body) =>
      fill(
        body,
        artifacts.length
          ? sync(
              list,
              artifacts,
              ({ id, url }) => id ?? url,
              (each) => row(api, each),
            )
          : none,
      );
    panel(ctx, view, { id: "artifacts", title: "Artifacts", load: () => api.get("api/artifacts"), draw });
  },
};
