// Edits a task's file. The server fills in the masks, so no stored secret or comment reaches the browser.

import { actionButton, confirmed, perform } from "../actions.js";
import { get, post, taskPath } from "../api.js";
import { diff } from "../diff.js";
import { h, submitted } from "../dom.js";
import { dropDraft, keepDraft, recallDraft } from "../drafts.js";
import { card, errorNotice, field, notice, problemNotice } from "../widgets.js";
import { secretInput } from "./end-fields.js";
import { fileEditor, outcomeOf, withNewWarnings } from "./saving.js";

/** @param {string} name */
export const editDraft = (name) => `task.${name}`;

/** @param {Api.Settings} listed */
function overridesNotice({ settings }) {
  const set = settings.filter(({ origin }) => origin === "set").map(({ setting, value }) => `${setting} = ${value}`);
  return (
    set.length > 0 &&
    notice("info", `An operator has set these, and each holds until its key changes in this file: ${set.join("; ")}.`)
  );
}

/** @param {string} name @param {Api.File} stored @param {() => Promise<void>} reload */
function editor(name, stored, reload) {
  const path = taskPath(name, "file");
  const kept = recallDraft(editDraft(name));
  const revision = kept.text === undefined ? stored.revision : kept.revision;
  const file = fileEditor(kept.text ?? stored.text);
  const inputs = (stored.secrets ?? []).map((secret) => secretInput(secret, "Unchanged"));
  for (const input of inputs) input.value = kept.secrets[input.name] ?? "";
  const outcome = outcomeOf();
  const draft = () => ({
    text: file.value,
    revision,
    secrets: Object.fromEntries(inputs.filter(({ value }) => value).map((input) => [input.name, input.value])),
  });

  function discard() {
    dropDraft(editDraft(name));
    return reload();
  }

  async function review() {
    const typed = Object.keys(draft().secrets);
    if (file.value === stored.text && typed.length === 0) return outcome.show(notice("info", "Nothing is changed."));
    const checked = await outcome.preflight(path, draft());
    if (!checked) return undefined;
    /** @type {Api.File} */
    const masked = await post("drafts/mask", { text: checked.draft.text });
    if (masked.text !== checked.draft.text) typed.push("the secrets or comments that you typed in the file");
    const next = checked.saved.stopped ? "stays stopped" : "restarts from its checkpoint";
    const effect = checked.draft.checkpoint === "forget" ? "is reset, and starts from nothing" : next;
    const summary = [
      diff(stored.text, masked.text),
      typed.length > 0 && h("p", "", `New, and hidden here: ${typed.join(", ")}.`),
      (checked.saved.problems ?? []).map(problemNotice),
      h("p", "", `The task ${effect}.`),
    ];
    if (!(await confirmed(`Change ${name}?`, "Apply", summary))) return undefined;
    /** @type {Api.Saved | undefined} */
    const saved = await outcome.send(path, checked.draft, "Applying the change…");
    if (!saved?.stored) return undefined;
    await discard();
    return withNewWarnings(`Saved the file of ${name}.`, saved, checked.saved);
  }

  function oninput() {
    outcome.outdate();
    keepDraft(editDraft(name), draft());
  }

  const submit = h("button", "primary", "Review changes");
  const rule = "Each *** keeps its stored secret, as long as the address, user and connection options stay the same.";
  const comments = "Comments are hidden, since one may hold a secret. A marker such as # ***1 keeps its comment.";
  return h(
    "form",
    { class: "stack", oninput, onsubmit: submitted(() => perform(submit, review)) },
    revision !== stored.revision &&
      notice("warn", "Someone else has changed the file since you began this edit. Discard it to load theirs."),
    card("Task file", null, file, h("small", "", rule), h("small", "", comments)),
    inputs.length > 0 &&
      card(
        "Secrets",
        "Type one to replace it",
        h(
          "div",
          "pair",
          inputs.map((input) => field(input.name, input)),
        ),
      ),
    h("div", "row", submit, actionButton("Discard edits", discard)),
    outcome.element,
  );
}

/** @param {string} name */
export function editTab(name) {
  const [overrides, body] = [h("div"), h("div", "", h("p", "muted", "Loading…"))];
  async function load() {
    try {
      body.replaceChildren(editor(name, await get(taskPath(name, "file")), load));
    } catch (error) {
      body.replaceChildren(h("div", "stack", errorNotice(error), h("p", "", actionButton("Try again", load))));
      return;
    }
    // The file of a task whose settings cannot be listed must still be editable.
    /** @type {Api.Settings} */
    const listed = await get(taskPath(name, "settings")).catch(() => ({ running: false, settings: [] }));
    overrides.replaceChildren(overridesNotice(listed) || "");
  }
  load();
  return h("div", "stack", body, overrides);
}
