// Calls the HTTP API.

const tokenKey = "millrace.token";

export class ApiError extends Error {
  /** @param {string} message @param {Api.Problem[]} problems @param {number} status */
  constructor(message, problems = [], status = 0) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
}

/** No answer has come from the server, which may have done the work all the same. */
export class Unanswered extends ApiError {
  /** @param {string} method @param {string} cause */
  constructor(method, cause) {
    super(method === "GET" ? cause : `${cause} It is not known whether your request was carried out.`);
  }
}

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(tokenKey, token);

/** Forgets the token and every draft. The reload clears what the pages hold. */
export function signOut() {
  sessionStorage.clear();
  location.reload();
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/** @param {string} name @param {string} rest */
export const taskPath = (name, rest = "") => `tasks/${encodeURIComponent(name)}${rest && `/${rest}`}`;

/** @param {Record<string, string | undefined>} query */
export function queryText(query) {
  const text = new URLSearchParams(Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : [])));
  return text.size > 0 ? `?${text}` : "";
}

/** Raises the window's event "unauthorized" if the server wants a token. @param {string} method @param {string} path @param {string | object} [body] */
async function call(method, path, body) {
  const headers = new Headers();
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(tokenKey)}`);
  if (body !== undefined)
    headers.set("Content-Type", typeof body === "string" ? "application/yaml" : "application/json");
  const text = typeof body === "object" ? JSON.stringify(body) : body;
  const reply = await fetch(`api/v1/${path}`, { method, headers, body: text }).catch(() => {
    throw new Unanswered(method, "The server does not answer. Check that millrace is running.");
  });
  if (reply.ok) return reply;
  /** @type {Api.Failure} */
  const failure = await reply.json().catch(() => ({}));
  if (reply.status === 401) {
    dispatchEvent(new Event("unauthorized"));
    throw new ApiError("Sign in, and then try again.", [], reply.status);
  }
  // A proxy that has given up waiting answers in a form of its own.
  if (!failure.error) throw new Unanswered(method, `The request ended with HTTP status ${reply.status}.`);
  throw new ApiError(failure.error, failure.problems ?? [], reply.status);
}

/** @template T @param {string} path @param {Record<string, string | undefined>} query @returns {Promise<T>} */
export async function get(path, query = {}) {
  return (await call("GET", path + queryText(query))).json();
}

/** @template T @param {string} path @param {string | object} body a task file, or JSON @returns {Promise<T>} */
export async function post(path, body = {}) {
  return (await call("POST", path, body)).json();
}

/**
 * Like `get`, but a number that JavaScript would round, such as a BIGINT's, comes as its text.
 * @template T @param {string} path @param {Record<string, string | undefined>} query @returns {Promise<T>}
 */
export async function getExact(path, query) {
  /** @param {string} _key @param {unknown} value @param {{source?: string}} [context] */
  const exact = (_key, value, context) =>
    typeof value === "number" && context?.source && context.source !== String(value) ? context.source : value;
  return JSON.parse(await (await call("GET", path + queryText(query))).text(), exact);
}

/** @param {string} path */
export const remove = (path) => call("DELETE", path);

/** A plain link could not carry the token. @param {string} path @param {string} filename */
export async function download(path, filename) {
  const href = URL.createObjectURL(await (await call("GET", path)).blob());
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
