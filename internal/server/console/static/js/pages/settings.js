import { actionButton, perform } from "../actions.js";
import { get, post, taskPath } from "../api.js";
import { fieldsOf, h, submitted } from "../dom.js";
import { live } from "../live.js";
import { badge, card, notice, table } from "../widgets.js";

/** @typedef {Api.Setting & Api.Current} Row */

/** @param {Row} row */
const isPinned = ({ origin }) => origin === "set" || origin === "pinned";

/** @param {Row} row */
function control({ setting, kind, value, choices }) {
  const attributes = { name: "value", "aria-label": setting };
  const options = kind === "switch" ? ["true", "false"] : (choices ?? []);
  if (options.length === 0)
    return h("input", { ...attributes, value: String(value), required: true, autocomplete: "off" });
  return h(
    "select",
    attributes,
    options.map((option) => h("option", { selected: option === String(value) }, option)),
  );
}

/** @param {string} name @param {Row} row */
function editor(name, row) {
  /** A control follows the server's value until it is edited, and again after a Set, also one that is refused. @param {string} value */
  async function set(value) {
    const reset = () => document.forms.namedItem(row.setting)?.reset();
    /** @type {Api.Settings} */
    const { running, settings } = await post(taskPath(name, "set"), { [row.setting]: value }).finally(reset);
    const now = settings.find(({ setting }) => setting === row.setting);
    const done = now?.origin === "set" ? `Set ${row.setting} to ${now.value}.` : `${row.setting} is automatic again.`;
    return running ? done : `${done} It acts when the task starts.`;
  }
  const onsubmit = submitted((form) => perform(form, () => set(fieldsOf(form)("value"))));
  return h(
    "form",
    { name: row.setting, class: "row editor", onsubmit },
    control(row),
    h("button", "", "Set"),
    isPinned(row) && actionButton("Unpin", () => set("auto")),
  );
}

/** @param {string} text */
const withCode = (text) => text.split("`").map((part, i) => (i % 2 === 1 ? h("code", "", part) : part));

/** @param {Row} row */
function origin(row) {
  if (isPinned(row))
    return [badge("pinned", "info"), h("small", "", row.origin === "set" ? "by an operator" : "in the task file")];
  return [badge("automatic"), h("small", "", row.origin === "tuned" ? "moved by the tuner" : "the default")];
}

/** @param {string} name @param {Api.Setting[]} catalog @param {Api.Settings} current */
function listing(name, catalog, { running, settings }) {
  const rows = catalog.flatMap((about) =>
    settings.filter((now) => now.setting === about.setting).map((now) => ({ ...about, ...now })),
  );
  /** @param {string} title @param {Row[]} group */
  const section = (title, group) =>
    card(
      title,
      null,
      table(group, (row) => row.setting, [
        [
          "Setting",
          (row) => [
            h("code", "name", row.setting),
            h("p", "", withCode(row.meaning)),
            h("small", "", `Takes ${row.accepts}.`),
          ],
        ],
        ["Origin", origin, "origin"],
        ["Value", (row) => editor(name, row), "tight"],
      ]),
    );
  return [
    running
      ? h(
          "p",
          "muted",
          "A change acts at once, survives a restart, and pins the setting. The tuner moves only automatic settings.",
        )
      : notice("plain", "The task is not running. A change acts when it starts."),
    section(
      "Basic",
      rows.filter((row) => row.basic),
    ),
    section(
      "Advanced",
      rows.filter((row) => !row.basic),
    ),
  ];
}

/** @param {string} name @param {AbortSignal} signal */
export function settingsTab(name, signal) {
  /** @type {Api.Setting[] | undefined} */
  let catalog;
  /** @returns {Promise<[Api.Setting[], Api.Settings]>} */
  async function load() {
    catalog ??= await /** @type {Promise<Api.Setting[]>} */ (get("settings"));
    return [catalog, await get(taskPath(name, "settings"))];
  }
  return h(
    "div",
    "long",
    live(signal, 3000, load, (loaded) => listing(name, ...loaded)),
  );
}
