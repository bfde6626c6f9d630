// Shows the page that the address names.

import { get, hasStatus, hasToken, signOut } from "./api.js";
import { byId, h } from "./dom.js";
import { refresh } from "./live.js";
import { newTaskPage } from "./pages/new-task.js";
import { signInPage } from "./pages/sign-in.js";
import { taskPage } from "./pages/task.js";
import { tasksPage } from "./pages/tasks.js";
import { route } from "./route.js";
import { startTheme } from "./theme.js";
import { empty, errorNotice } from "./widgets.js";

const main = byId("page");
let leaving = new AbortController();
/** @type {Api.Server | undefined} */
let server;
/** @type {string | undefined} */
let shownPath;

/** Ends the present page, and returns the signal that will end the next. */
function leave() {
  leaving.abort();
  leaving = new AbortController();
  shownPath = undefined;
  return leaving.signal;
}

/** @param {string} path @param {Api.Server} about @param {AbortSignal} signal */
function pageAt(path, about, signal) {
  const [section, name, tab = "running"] = path.split("/").map(decodeURIComponent);
  document.title = name ? `${name} · millrace` : "millrace";
  if (!section) return tasksPage(about, signal);
  if (section === "new" && !about.single) return newTaskPage(about);
  const page = section === "tasks" && name && taskPage(name, tab, about, signal);
  return page || empty("There is no such page", h("a", { href: "#/" }, "Go to the tasks"));
}

async function show() {
  const { path } = route();
  // A change of the query alone keeps the page, with its focus and its scroll position.
  if (path === shownPath) return refresh();
  const signal = leave();
  try {
    server ??= await /** @type {Promise<Api.Server>} */ (get("server"));
    if (signal.aborted) return;
    byId("server").textContent = [server.cluster && "cluster", server.address, server.version]
      .filter(Boolean)
      .join(" · ");
    byId("sign-out").hidden = !hasToken();
    const focused = document.activeElement?.id;
    main.replaceChildren(pageAt(path, server, signal));
    ((focused && document.getElementById(focused)) || main).focus({ preventScroll: true });
    scrollTo(0, 0);
    shownPath = path;
  } catch (error) {
    if (signal.aborted || hasStatus(error, 401)) return; // the sign-in form is on show
    main.replaceChildren(
      h("div", "stack", errorNotice(error), h("p", "", h("button", { onclick: show }, "Try again"))),
    );
  }
}

addEventListener("hashchange", show);
addEventListener("unauthorized", () => {
  // A late refusal must not clear a token that is half typed.
  if (main.querySelector(".sign-in:not([aria-busy])")) return;
  leave();
  byId("sign-out").hidden = true;
  main.replaceChildren(signInPage(show));
  main.querySelector("input")?.focus();
});
addEventListener("keydown", (event) => {
  const open = document.querySelector(".popover[open]");
  if (event.key !== "Escape" || !open) return;
  open.removeAttribute("open");
  open.querySelector("summary")?.focus();
});
byId("sign-out").onclick = signOut;
startTheme();
show();
