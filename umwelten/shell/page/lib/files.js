// Files of the server, which a plain link cannot fetch because it carries no token.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { BASE } from "./place.js";
import { acting, complain } from "./widgets.js";

/** An SVG is left out. Opened from a blob, it would be a page with this origin. */
export const isPicture = (mediaType) => /^image\/(png|jpeg|gif|webp|avif)$/.test(mediaType);

/** The server may know itself by another name than the browser does. */
export const pathOf = (url) => url.slice(url.indexOf("/files/") + 1);

const blobOf = async (api, path, type) => new Blob([await (await api.fetch(path)).blob()], { type });

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const download = async (api, path, name) => save(await blobOf(api, path, "application/octet-stream"), name);

export function picture(api, path, name, mediaType) {
  const image = h("img.picture", { alt: name, onload: () => URL.revokeObjectURL(image.src) });
  blobOf(api, path, mediaType).then(
    (blob) => (image.src = URL.createObjectURL(blob)),
    () => {},
  );
  return image;
}

/** A picture or a name, which downloads the file when it is pressed. Without a path it is only the name. */
export function fileChip(api, path, name, mediaType) {
  const label = [icon("artifacts"), h("span", {}, name)];
  if (!path || !api.isDirect) return h("span.chip", {}, label);
  const properties = { title: `Download ${name}`, onclick: acting(() => download(api, path, name)) };
  return isPicture(mediaType)
    ? h("button.bare", properties, picture(api, path, name, mediaType))
    : h("button.chip", properties, label);
}

/** A click handler for links in an answer. */
export const fetchingOwnFiles = (api) => (event) => {
  const link = event.target.closest("a[href]");
  if (!link?.href.startsWith(`${BASE}files/`) || !api.token()) return;
  event.preventDefault();
  download(api, link.href, decodeURIComponent(link.pathname.split("/").pop())).catch(complain);
};
