// Resets and removes a task.

import { announced, confirmed } from "../actions.js";
import { post, queryText, remove, taskPath } from "../api.js";
import { h } from "../dom.js";
import { dropDraft } from "../drafts.js";
import { go } from "../route.js";
import { stop } from "../steer.js";
import { forgetCutover } from "./cutover.js";
import { editDraft } from "./edit.js";
import { chosen } from "./saving.js";

const forgotten = "Its checkpoint, replication slot, bad rows and changed settings are removed.";

/** @param {string} name @param {boolean | undefined} willRetry set for a failed task, which must be stopped first */
export async function resetTask(name, willRetry) {
  const next = "The sink's tables stay. To import into them again, empty them or set sink.onNotEmpty.";
  if (!(await confirmed(`Reset ${name}?`, "Reset", h("p", "", forgotten), h("p", "", next)))) return undefined;
  if (willRetry) await stop(name);
  await announced(`Resetting ${name}…`, post(taskPath(name, "reset")));
  forgetCutover(name);
  return `Reset ${name}. It is stopped, and its next run starts from nothing.`;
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
  const removal = remove(taskPath(name) + queryText({ forget: String(forget) }));
  await announced(`Removing ${name}…`, removal).finally(() => go("#/"));
  forgetCutover(name);
  dropDraft(editDraft(name));
  return `Removed ${name}, and ${forget ? "forgot" : "kept"} its checkpoint.`;
}
