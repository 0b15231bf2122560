// Light or dark: the system's choice, unless the person has made another.

import { kept } from "./place.js";

const { dataset } = document.documentElement;
const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export const theme = () => dataset.theme || system();

export function applyTheme() {
  dataset.theme = kept.get("theme") ?? "";
}

export function toggleTheme() {
  const other = theme() === "dark" ? "light" : "dark";
  kept.set("theme", other === system() ? null : other);
  applyTheme();
}
