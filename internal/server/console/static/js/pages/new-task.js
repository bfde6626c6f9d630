import { actionButton, confirmed, perform } from "../actions.js";
import { h, submitted } from "../dom.js";
import { dropDraft, keepDraft, recallDraft } from "../drafts.js";
import { splitList } from "../format.js";
import { go, taskLink } from "../route.js";
import { card, field, notice, problemNotice } from "../widgets.js";
import { endFields, textInput } from "./end-fields.js";
import { fileEditor, outcomeOf, withNewWarnings } from "./saving.js";

export const newTaskDraft = "new";

const modes = {
  "full+incremental": "Import, then follow changes",
  full: "Import only",
  incremental: "Follow changes only",
};

/** The field that writes each key. @type {Record<string, string>} */
const labels = {
  name: "Name",
  mode: "Mode",
  "source.url": "Source address",
  "source.tables": "Tables",
  "source.exclude": "Leave out",
  "sink.url": "Sink address",
};

/** Names the field that a problem of the written file comes from. @param {Api.Problem} problem */
function ofField(problem) {
  const [key = "", ...words] = problem.what.split(" ");
  const label = labels[key];
  if (!label || !problem.where.startsWith("task file")) return problem;
  const fix = words.includes("missing") ? "fill in that field" : key === "name" ? undefined : problem.fix;
  return { ...problem, where: label, what: `it ${words.join(" ")}`, fix: fix?.includes("quotes") ? undefined : fix };
}

/** Values are written as JSON, which YAML reads, so that no input can add a key. @param {string} key @param {string | string[]} value */
const line = (key, value) => (value.length > 0 ? `${key}: ${JSON.stringify(value)}\n` : "");

/** @param {Api.Server} server */
export function newTaskPage(server) {
  const { fields: kept = {}, secrets: keptSecrets, text: keptText } = recallDraft(newTaskDraft);
  /** @param {"source" | "sink"} end */
  const fieldsFor = (end) =>
    endFields(
      end,
      server.drivers.filter((driver) => driver[end]),
      kept,
      keptSecrets[`${end}.url password`] ?? "",
    );
  const [source, sink] = [fieldsFor("source"), fieldsFor("sink")];
  const name = textInput("name", "shop");
  const tables = textInput("tables", "orders, order_*");
  const exclude = textInput("exclude", "tmp_*");
  const options = Object.entries(modes).map(([value, text]) => h("option", { value }, text));
  const mode = h("select", { name: "mode" }, options);
  const own = [name, tables, exclude, mode];
  for (const input of own) input.value = kept[input.name] ?? input.value;
  const file = fileEditor(keptText);
  let edited = keptText !== undefined;
  const outcome = outcomeOf((problem) => (edited ? problem : ofField(problem)));

  const draft = () => ({
    text: file.value,
    secrets: { "source.url password": source.password(), "sink.url password": sink.password() },
  });

  // The fields are locked once the file is edited, as they would overwrite it.
  function render() {
    for (const input of [...own, ...source.writers, ...sink.writers]) input.disabled = edited;
    for (const end of [source, sink]) end.offerLogin(edited);
    discard.hidden = !edited;
    planner.hidden = !edited && !(source.driver()?.plans && sink.driver()?.plans);
    if (edited) return;
    file.value = [
      line("name", name.value.trim()),
      line("mode", mode.value),
      "source:\n",
      line("  url", source.url()),
      line("  tables", splitList(tables.value)),
      line("  exclude", splitList(exclude.value)),
      "sink:\n",
      line("  url", sink.url()),
    ].join("");
  }

  /** @param {boolean} isEdited */
  function changed(isEdited) {
    edited = isEdited;
    render();
    outcome.outdate();
    const fields = {
      ...Object.fromEntries(own.map((i) => [i.name, i.value])),
      ...source.harmless(),
      ...sink.harmless(),
    };
    keepDraft(newTaskDraft, { fields, secrets: draft().secrets, text: edited ? file.value : undefined });
  }

  async function plan() {
    const loss = h("p", "", "The plan keeps only the file's name, URLs and choice of tables.");
    if (edited && !(await confirmed("Replace the edited file?", "Replace", loss))) return;
    /** @type {Api.File | undefined} */
    const planned = await outcome.send("drafts/plan", draft(), "Reading the source's schema and data…");
    if (!planned) return;
    file.value = planned.text;
    changed(true);
    outcome.show(notice("info", "The task file now holds the plan. Review its rules and notes, and create the task."));
  }

  async function create() {
    const checked = await outcome.preflight("drafts/create", draft());
    if (!checked) return undefined;
    const notes = (checked.saved.problems ?? []).map(problemNotice);
    if (notes.length > 0 && !(await confirmed("Preflight passed with warnings", "Create anyway", notes)))
      return undefined;
    /** @type {Api.Saved | undefined} */
    const saved = await outcome.send("drafts/create", checked.draft, "Creating the task…");
    if (saved?.question) return create(); // a checkpoint has appeared since preflight
    if (!saved) return undefined;
    dropDraft(newTaskDraft);
    go(taskLink(saved.name));
    return withNewWarnings(`Created ${saved.name}.`, saved, checked.saved);
  }

  const discard = h("button", { type: "button", onclick: () => changed(false) }, "Discard edits");
  const planner = actionButton("Plan a move", plan);
  planner.title = "Writes a file with type rules, for moving an application to the sink";
  const submit = h("button", "primary", "Check and create");
  render();
  return h(
    "form",
    {
      class: "stack",
      onsubmit: submitted(() => perform(submit, create)),
      oninput: (event) => changed(edited || event.target === file),
      onchange: render,
    },
    h("h1", "", h("a", { class: "crumb", href: "#/" }, "Tasks"), "New task"),
    h(
      "div",
      "columns",
      card(
        "Source and sink",
        null,
        h(
          "div",
          "stack",
          field("Name", name, "If empty, the source's database or topic."),
          source.element,
          sink.element,
          h("small", "", "A reload keeps this form, but not its passwords or comments."),
          field("Tables", tables, "Names or globs, with commas. If empty, all."),
          h("div", "pair", field("Leave out", exclude), field("Mode", mode)),
        ),
      ),
      card(
        "Task file",
        discard,
        file,
        h("small", "", "The fields write this file. Edit it, or paste your own, for formats, transforms and alerts."),
      ),
    ),
    h(
      "div",
      "row",
      submit,
      actionButton("Check only", () => outcome.preflight("drafts/create", draft())),
      planner,
    ),
    outcome.element,
  );
}
