// Writes figures for people.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const whole = (value) => Math.round(value).toLocaleString("en");

/** @param {number} value */
export const short = (value) => compact.format(value);

/** @param {number} value */
export const percent = (value) => `${Number(value.toFixed(value < 10 ? 1 : 0))}%`;

/** @param {number} amount @param {string} noun */
export const counted = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function span(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 0.001) return `${threeDigits.format(seconds * 1e6)} µs`;
  if (seconds < 1) return `${threeDigits.format(seconds * 1000)} ms`;
  if (seconds < 120) return `${threeDigits.format(seconds)} s`;
  if (seconds < 7200) return `${threeDigits.format(seconds / 60)} min`;
  if (seconds < 172_800) return `${threeDigits.format(seconds / 3600)} h`;
  return `${threeDigits.format(seconds / 86_400)} days`;
}

/** @param {number} amount */
export function bytes(amount) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, amount)) / 10));
  return `${threeDigits.format(amount / 1024 ** power)} ${units[power]}`;
}

/** Writes 2026-01-31 14:05:00, in the browser's time zone. @param {string | number} time RFC 3339, or milliseconds */
export function moment(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}

/** @param {string | number} time */
export const clock = (time) => moment(time).slice(11);

/** Writes RFC 3339, for a link or the API. @param {string | number} time */
export const instant = (time) => new Date(time).toISOString().replace(/\.\d+Z$/, "Z");

/** @param {unknown} value */
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Writes a table's name as a pattern that picks no other table, also in a list. @param {string} name */
export const literalPattern = (name) => name.replace(/[\\*?[,]|^\s|\s$/g, "\\$&");

/** Splits a list of patterns at its commas. A backslash keeps the comma or space after it. @param {string} text */
export const splitList = (text) => [...(text.match(/(?:\\.?|[^\\,\s])(?:\s*(?:\\.?|[^\\,\s]))*/gs) ?? [])];
