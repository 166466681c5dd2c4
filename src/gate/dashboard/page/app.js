// The frame around the pages: signing in, navigation, and keeping the page's data fresh.
// A page has `load(name)` and `view(data)`, and may have a `title`, `tools(data)` and a `period` to load again after.

import { Refusal, session } from "./api.js";
import compute from "./compute.js";
import { h, memory, morph } from "./dom.js";
import explain from "./explain.js";
import lockouts from "./lockouts.js";
import overview from "./overview.js";
import requests from "./requests.js";
import templates from "./templates.js";
import tenant from "./tenant.js";
import tenants from "./tenants.js";
import { button, field, icon } from "./widgets.js";

const PAGES = new Map(Object.entries({ overview, requests, compute, tenants, lockouts, templates, explain }));
const RETRY_PERIOD = 3000;

let shown; // The page, the name in its address, its data and its problem.
let loads = 0;
let timer;
let signInProblem = "";

const brand = () => h(".brand", h("img", { src: "dashboard/icon.svg", alt: "" }), "Linegate");

function signIn() {
  const onsubmit = (event) => {
    event.preventDefault();
    session.key = event.target.elements.key.value.trim();
    load();
  };
  return h(
    "main.sign-in",
    { id: "sign-in" },
    h(
      "form.card",
      { onsubmit },
      brand(),
      field(
        "Admin key",
        "key",
        { type: "password", required: true, autofocus: true, autocomplete: "current-password" },
        "The admin.key of the gate’s configuration.",
      ),
      h("p.problem", { role: "alert" }, signInProblem),
      h("button.primary", "Sign in"),
    ),
  );
}

function signOut(problem) {
  session.key = null;
  signInProblem = problem;
  navigate();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

function frame() {
  const { section, page, name, data, problem } = shown;
  const link = ([id, { title }]) =>
    h("a", { href: `#/${id}`, "aria-current": id === section && "page" }, icon(id), title);
  return [
    h(
      "aside",
      { id: "menu" },
      brand(),
      h("nav", { "aria-label": "Pages" }, [...PAGES].map(link)),
      h(
        "footer",
        button([icon("theme"), h("span", "Theme")], switchTheme, "quiet", "Switch the theme"),
        button([icon("leave"), h("span", "Sign out")], () => signOut(""), "quiet", "Sign out"),
      ),
    ),
    h(
      "main",
      { id: `page-${section}-${name}`, tabindex: -1 },
      h(
        "header",
        h("h1", page.title ?? [h("a", { href: "#/tenants" }, "Tenants"), " / ", h("bdi", name)]),
        h("", page.period && data && !problem && h("span.live.good", h("i.dot"), "Live")),
        h(".tools", data && page.tools?.(data)),
      ),
      h("p.problem", { role: "alert" }, problem, problem && data && " What is shown is from before."),
      h(".stack", { class: problem && "stale" }, data ? page.view(data) : !problem && h("p.note", "Loading…")),
    ),
  ];
}

function draw() {
  morph(document.getElementById("app"), h("", { id: "app" }, session.key ? frame() : signIn()));
}

async function load() {
  clearTimeout(timer);
  const mine = ++loads;
  if (!session.key) return draw();
  const result = await shown.page.load(shown.name).catch((error) => error);
  if (mine !== loads) return;
  if (result instanceof Refusal && result.status === 401) return signOut("That is not the admin key.");
  const failed = result instanceof Error;
  Object.assign(shown, failed ? { problem: result.message } : { problem: null, data: result });
  const period = failed ? RETRY_PERIOD : shown.page.period;
  if (period && !document.hidden) timer = setTimeout(load, period);
  draw();
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function navigate() {
  // A fragment is never sent, so a link may carry the key there. It is taken out of the address at once.
  if (location.hash.startsWith("#key=")) {
    session.key = decoded(location.hash.slice(5));
    history.replaceState(null, "", location.pathname);
  }
  const [, asked, name = ""] = location.hash.split("/").map(decoded);
  const section = PAGES.has(asked) ? asked : "overview";
  shown = {
    section,
    name,
    page: section === "tenants" && name ? tenant : PAGES.get(section),
    data: null,
    problem: null,
  };
  document.title = `${shown.page.title ?? name} · Linegate`;
  memory.clear();
  draw();
  load();
}

if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
addEventListener("hashchange", () => {
  navigate();
  document.querySelector("main").focus();
});
addEventListener("redraw", draw);
addEventListener("reload", load);
document.addEventListener("visibilitychange", () => !document.hidden && load());
navigate();
