// Shows how two texts differ, line by line.

import { h } from "./dom.js";

/** Follows a longest common subsequence. @param {string[]} before @param {string[]} after */
function compare(before, after) {
  const width = after.length + 1;
  const lengths = new Uint16Array((before.length + 1) * width);
  /** How many lines the two have in common from these on. @param {number} i @param {number} j */
  const common = (i, j) => lengths[i * width + j] ?? 0;
  for (let i = before.length - 1; i >= 0; i--)
    for (let j = after.length - 1; j >= 0; j--)
      lengths[i * width + j] =
        before[i] === after[j] ? common(i + 1, j + 1) + 1 : Math.max(common(i + 1, j), common(i, j + 1));
  /** @type {{tag: "span" | "del" | "ins", text: string}[]} */
  const lines = [];
  for (let i = 0, j = 0; i < before.length || j < after.length; ) {
    if (before[i] === after[j]) {
      lines.push({ tag: "span", text: `  ${before[i++]}` });
      j++;
    } else if (j === after.length || (i < before.length && common(i + 1, j) >= common(i, j + 1)))
      lines.push({ tag: "del", text: `- ${before[i++]}` });
    else lines.push({ tag: "ins", text: `+ ${after[j++]}` });
  }
  return lines;
}

/** Shows the changed lines, with two on either side. It returns nothing if there are none. @param {string} before @param {string} after */
export function diff(before, after) {
  const lines = compare(before.trimEnd().split("\n"), after.trimEnd().split("\n"));
  const shown = lines.map((_, i) => lines.slice(Math.max(0, i - 2), i + 3).some(({ tag }) => tag !== "span"));
  if (!shown.includes(true)) return undefined;
  return h(
    "pre",
    "diff",
    lines.map(({ tag, text }, i) =>
      shown[i] ? h(tag, "", text) : (shown[i - 1] ?? true) && h("span", "muted", "  …"),
    ),
  );
}
