// Resets and removes a task.

import { confirmed } from "../actions.js";
import { post, queryText, remove, taskPath } from "../api.js";
import { h } from "../dom.js";
import { dropDraft } from "../drafts.js";
import { go } from "../route.js";
import { forgetCutover } from "./cutover.js";
import { editDraft } from "./edit.js";
import { chosen } from "./saving.js";

const forgotten = "Its checkpoint, replication slot, bad rows and changed settings are removed.";

/** @param {string} name */
export async function resetTask(name) {
  const next = "The sink's tables stay. To import into them again, empty them or set sink.onNotEmpty.";
  if (!(await confirmed(`Reset ${name}?`, "Reset", h("p", "", forgotten), h("p", "", next)))) return undefined;
  await post(taskPath(name, "reset"));
  forgetCutover(name);
  return `Reset ${name}. Its next run starts from nothing.`;
}

/** @param {string} name */
export async function removeTask(name) {
  const answer = await chosen(
    `Remove ${name}?`,
    "Remove",
    "The task stops and leaves this server. The rows in the sink stay.",
    {
      keep: [
        "Keep its checkpoint",
        "A new task of this name can go on from there. A source with a replication slot keeps its log until then.",
      ],
      forget: ["Forget its checkpoint", forgotten],
    },
    "keep",
  );
  if (!answer) return undefined;
  const forget = answer === "forget";
  dispatchEvent(new Event("removing"));
  await remove(taskPath(name) + queryText({ forget: String(forget) })).finally(() => go("#/"));
  forgetCutover(name);
  dropDraft(editDraft(name));
  return `Removed ${name}, and ${forget ? "forgot" : "kept"} its checkpoint.`;
}
