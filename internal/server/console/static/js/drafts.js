// Keeps half-filled forms. Memory has all of a draft, and outlives a sign-in. The tab's storage outlives a reload too,
// and never has a secret.

import { post } from "./api.js";

/**
 * @typedef {object} Draft
 * @property {Record<string, string>} secrets
 * @property {Record<string, string>} [fields] these must hold no secret
 * @property {string} [text] a task file, which may hold secrets
 * @property {string} [revision]
 */

/** @type {Map<string, Draft>} */
const memory = new Map();

/** Milliseconds without typing after which a text is stored. */
const pause = 250;

/** @param {string} key */
const storageKey = (key) => `millrace.draft.${key}`;

/** @param {string} key @returns {Draft} */
const stored = (key) => ({ ...JSON.parse(sessionStorage.getItem(storageKey(key)) ?? "{}"), secrets: {} });

/** @param {string} key */
export const recallDraft = (key) => memory.get(key) ?? stored(key);

/** Only the server can find the secrets in a text. Until it has masked one, the last stays stored. @param {string} key @param {Draft} draft */
export function keepDraft(key, draft) {
  const { fields, revision, text } = draft;
  /** @param {string | undefined} masked */
  const store = (masked) => sessionStorage.setItem(storageKey(key), JSON.stringify({ fields, revision, text: masked }));
  memory.set(key, draft);
  store(text && stored(key).text);
  setTimeout(async () => {
    if (!text || memory.get(key) !== draft) return;
    /** @type {Api.File | undefined} */
    const masked = await post("drafts/mask", { text }).catch(() => undefined);
    if (masked?.text && memory.get(key) === draft) store(masked.text);
  }, pause);
}

/** @param {string} key */
export function dropDraft(key) {
  memory.delete(key);
  sessionStorage.removeItem(storageKey(key));
}
