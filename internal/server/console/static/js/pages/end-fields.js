// The fields of a source or a sink. All that they know of connectors comes from the server.

import { h } from "../dom.js";
import { field } from "../widgets.js";

/** @param {string} name @param {string} [placeholder] */
export const textInput = (name, placeholder) =>
  h("input", { name, placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });

/** @param {string} name @param {string} [placeholder] */
export const secretInput = (name, placeholder) =>
  h("input", { name, placeholder, type: "password", autocomplete: "new-password" });

const variable = /^\$\{\w+\}$/;
const secretOption = /([?&][^=&]*(?:pass|pwd|secret|token)[^=&]*(?<!-file)=)(?!\$\{)[^&]+/gi;
/** Matches "user:password" before its "@" has been typed. */
const halfLogin = /(^|\/\/)[^/[?]*:(?!\/\/|(\d+|\$\{\w+\})([,/?]|$))/;

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // the server too takes such text as it is
  }
}

/**
 * @param {"source" | "sink"} end
 * @param {Api.Driver[]} drivers those that can be this end
 * @param {Record<string, string>} kept what `harmless` returned earlier
 * @param {string} keptPassword
 */
export function endFields(end, drivers, kept, keptPassword) {
  const options = drivers.map(({ schemes, title }) => h("option", { value: schemes[0] }, title));
  const type = h("select", { name: `${end}-type` }, options);
  const [address, user, password] = [textInput(end), textInput(`${end}-user`), secretInput(`${end}-password`)];
  for (const input of [type, address, user]) input.value = kept[input.name] ?? input.value;
  password.value = keptPassword;
  const label = end === "source" ? "Source" : "Sink";
  const login = h("div", "pair", field(`${label} user`, user), field(`${label} password`, password));
  /** @param {string} scheme */
  const driverOf = (scheme) => drivers.find(({ schemes }) => schemes.includes(scheme));

  /** Reads the fields. A whole URL in the address field overrides the others. */
  function read() {
    let [scheme, rest] = [type.value, address.value.trim()];
    const [, named = "", after = ""] = /^(\w+):(.*)$/.exec(rest) ?? [];
    const other = driverOf(named.toLowerCase());
    if (other ? other.path || after.startsWith("//") : after.startsWith("//") && !driverOf(scheme)?.path)
      [scheme, rest] = [named.toLowerCase(), after];
    else if (!driverOf(scheme)?.path) rest = `//${rest}`;
    const [whole, start, name = "", secret, place] = /^(.*?\/\/)([^:]*)(?::(.*))?@([^@]*)$/.exec(rest) ?? [];
    if (!whole) return { scheme, rest, user: user.value.trim(), password: password.value };
    const same = decode(name) === user.value.trim() ? password.value : "";
    return {
      scheme,
      rest: `${start}${place}`,
      user: decode(name),
      password: secret === undefined ? same : decode(secret),
    };
  }

  /** @param {ReturnType<typeof read>} parts */
  const addressOf = ({ scheme, rest }) => (driverOf(scheme)?.path ? rest : rest.slice(2));

  /** Spreads a pasted URL over the fields, which hides its password. */
  function settle() {
    const parts = read();
    const driver = driverOf(parts.scheme);
    if (!driver) return;
    [type.value, address.value] = [driver.schemes[0] ?? "", addressOf(parts)];
    [user.value, password.value] = [parts.user, parts.password];
    address.placeholder = driver.example;
  }
  type.onchange = settle;
  address.onchange = settle;
  address.addEventListener("input", (event) => event.inputType === "insertFromPaste" && settle());
  settle();

  return {
    element: [h("div", "pair", field(label, type), field(`${label} address`, address, "Or paste a whole URL.")), login],
    /** These are locked once the file is edited. The password still fills in the file's mask. */
    writers: [type, address, user],
    /** @param {boolean} edited an edited file may name any connector */
    offerLogin(edited) {
      login.hidden = !edited && driverOf(read().scheme)?.login === false;
    },
    driver: () => driverOf(read().scheme),
    password: () => read().password,
    /** Returns the URL with a mask for its password. */
    url() {
      const { scheme, rest, user, password } = read();
      if (address.value.trim() === "" || variable.test(address.value.trim())) return address.value.trim();
      const secret = password && `:${variable.test(password) ? password : "***"}`;
      const login = (user || secret) && `${user.replace(/[%:?]/g, encodeURIComponent)}${secret}@`;
      return `${scheme}:${driverOf(scheme)?.login === false ? rest : rest.replace("//", () => `//${login}`)}`;
    },
    /** Returns what may be stored in the browser. */
    harmless() {
      const parts = read();
      const place = addressOf(parts).replace(secretOption, "$1");
      return {
        [type.name]: driverOf(parts.scheme)?.schemes[0] ?? type.value,
        [address.name]: halfLogin.test(place) ? "" : place,
        [user.name]: parts.user.replace(/:.*/, ""),
      };
    },
  };
}
