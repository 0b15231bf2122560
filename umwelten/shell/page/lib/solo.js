// What a page and the page that frames it say to each other.

import { MODE } from "./place.js";

function isInsideItself() {
  try {
    return top !== window && top.location.origin === location.origin;
  } catch {
    return false;
  }
}

export const pageHeight = () => Math.ceil(document.documentElement.getBoundingClientRect().height);

export function frameOf(api) {
  const { target } = document.documentElement.dataset;
  if (MODE === "whole" || parent === window) return { api, target, tell() {} };
  if (isInsideItself()) return { api, refusal: "A Shell does not show its own pages in a frame." };
  document.documentElement.dataset.framed = "";
  let state = { active: false };
  const post = () => parent.postMessage({ type: "shell:solo", target, ...state, height: pageHeight() }, "*");
  new ResizeObserver(post).observe(document.documentElement);
  addEventListener("message", ({ data }) => {
    if (data?.type !== "shell:host") return; // frame-ancestors has decided who may be above us
    if (["light", "dark"].includes(data.theme)) document.documentElement.dataset.theme = data.theme;
    if (typeof data.token === "string" && data.token !== api.token()) api.signIn(data.token, { isLent: true });
  });
  return { api, target, tell: (now) => ((state = now), post()) };
}
