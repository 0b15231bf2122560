// Line icons on a grid of 24.

const PATHS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  habitats: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  sessions: "M4 6h16M4 12h16M4 18h10",
  evaluations: "M4 20h16M7 20v-6M12 20V5M17 20V10",
  history: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5L20 20",
  tasks: "M4 6h8M8 12h9M14 18h6",
  spend: "M5 20v-7M12 20V5M19 20V10",
  capabilities: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM17 14v6M14 17h6",
  schedules: "M12 3.5a8.5 8.5 0 1 0 0 17 8.5 8.5 0 0 0 0-17zM12 7.5V12l3 2",
  artifacts: "M6 3h8l5 5v13H6zM14 3v5h5",
  secrets: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  status: "M3 12h4l3-7 4 14 3-7h4",
  cards: "M4 4h16v7H4zM4 15h16v5H4z",
  plus: "M12 5v14M5 12h14",
  menu: "M4 7h16M4 12h16M4 17h16",
  close: "M6 6l12 12M18 6L6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  stop: "M7 7h10v10H7z",
  attach: "M16 7v9a4 4 0 0 1-8 0V6a2.5 2.5 0 0 1 5 0v10",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  check: "M5 13l4 4L19 7",
  fork: "M7 20V4M7 16c0-5 10-3 10-9V4",
  edit: "M4 20l1-5L16 4l4 4L9 19z",
  theme: "M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10z",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const pair of Object.entries({ viewBox: "0 0 24 24", class: "icon", "aria-hidden": true }))
    svg.setAttribute(...pair);
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
