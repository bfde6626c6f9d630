// What making a task and editing one have in common: preflight, and the question about a checkpoint.

import { Caveat, confirmed } from "../actions.js";
import { ApiError, post } from "../api.js";
import { h, patch } from "../dom.js";
import { errorNotice, notice, problemNotices } from "../widgets.js";

/**
 * Asks for one of several answers, and returns nothing if the dialog is cancelled.
 * @param {string} title @param {string} verb @param {string} intro
 * @param {Record<string, [label: string, consequence: string]>} answers @param {string} [usual]
 */
export async function chosen(title, verb, intro, answers, usual) {
  const labels = Object.entries(answers).map(([value, [label, consequence]]) =>
    h(
      "label",
      "choice",
      h("input", { type: "radio", name: "answer", value, required: true, checked: value === usual }),
      h("span", "", label, h("small", "", consequence)),
    ),
  );
  const group = h("div", { class: "stack", role: "radiogroup", "aria-label": title }, labels);
  if (!(await confirmed(title, verb, h("p", "", intro), group))) return undefined;
  return [...group.querySelectorAll("input")].find((input) => input.checked)?.value;
}

/** @param {Api.Saved} saved */
function askAboutCheckpoint({ name, question = "" }) {
  return chosen(`Keep the checkpoint of ${name}?`, "Go on", `${question.replace(/^./, (c) => c.toUpperCase())}.`, {
    keep: [
      "Keep it, and go on from there",
      "Only for the same data as before, at whatever address. A SQL sink's table is imported again only if it is found to lack rows.",
    ],
    forget: [
      "Forget it, and start from nothing",
      "Bad rows and changed settings go too. A sink table that has rows needs sink.onNotEmpty.",
    ],
  });
}

/** @param {string} [text] */
export function fileEditor(text = "") {
  const file = h("textarea", { name: "file", rows: 20, spellcheck: "false", "aria-label": "Task file" }, text);
  file.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) file.form?.requestSubmit();
  };
  return file;
}

/**
 * Shows what the server says of a form, for as long as the form stays as it was.
 * @param {(problem: Api.Problem) => Api.Problem} reword
 */
export function outcomeOf(reword = (problem) => problem) {
  const element = h("div", "stack outcome");
  let changes = 0;

  /** @param {import("../dom.js").Child[]} body */
  function show(...body) {
    patch(element, ...body);
    element.scrollIntoView({ block: "nearest" });
  }

  /** Returns nothing if the call fails, or the form changes meanwhile. @template T @param {string} path @param {Api.Draft} draft @param {string} doing */
  async function send(path, draft, doing) {
    const before = changes;
    show(notice("info", doing));
    try {
      /** @type {T} */
      const reply = await post(path, draft);
      patch(element);
      // A task that has been stored is reported, whatever has been typed since.
      return changes === before || Reflect.get(Object(reply), "stored") ? reply : undefined;
    } catch (error) {
      if (!element.isConnected) throw error; // the operator has left the form, and gets a toast instead
      const problems = /** @type {{problems?: Api.Problem[]}} */ (error).problems ?? [];
      show(problems.length > 0 ? problemNotices(problems.map(reword)) : errorNotice(error));
      return undefined;
    }
  }

  /**
   * Runs preflight. If it passes, this returns its result, and the draft with any answer about the checkpoint.
   * @param {string} path @param {Api.Draft} draft @returns {Promise<{draft: Api.Draft, saved: Api.Saved} | undefined>}
   */
  async function preflight(path, draft) {
    /** @type {Api.Saved | undefined} */
    const saved = await send(path, { ...draft, dryRun: true }, "Checking the source and the sink…");
    if (saved?.question) {
      const checkpoint = await askAboutCheckpoint(saved);
      return checkpoint ? preflight(path, { ...draft, checkpoint }) : undefined;
    }
    if (!saved) return undefined;
    const problems = saved.problems ?? [];
    const passed = problems.every(({ warning }) => warning);
    if (!passed && !element.isConnected) throw new ApiError("Preflight failed.", problems.map(reword));
    show(passed && notice("good", "Preflight passed."), problemNotices(problems.map(reword)));
    return passed ? { draft, saved } : undefined;
  }

  /** Call this whenever the form changes. */
  function outdate() {
    changes++;
    patch(element);
  }

  return { element, show, send, preflight, outdate };
}

/** Adds the warnings that preflight had not given. No page shows them later, so they stay. @param {string} done @param {Api.Saved} saved @param {Api.Saved} checked */
export function withNewWarnings(done, saved, checked) {
  const notes = (saved.problems ?? [])
    .filter(({ what }) => !checked.problems?.some((known) => known.what === what))
    .map(({ what, fix }) => `\nNote: ${what}.${fix ? ` Fix: ${fix}.` : ""}`);
  return notes.length > 0 ? new Caveat(done + notes.join(""), 0) : done;
}
