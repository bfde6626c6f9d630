import { hasToken, keepToken } from "../api.js";
import { fieldsOf, h, submitted } from "../dom.js";
import { field, notice } from "../widgets.js";

/** @param {() => void} retry */
export function signInPage(retry) {
  const onsubmit = submitted((form) => {
    keepToken(fieldsOf(form)("token"));
    form.setAttribute("aria-busy", "true");
    retry();
  });
  // A header cannot carry other characters.
  const input = h("input", { name: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  return h(
    "form",
    { class: "card stack sign-in", onsubmit },
    h("h1", "", "This server needs a token"),
    hasToken() && notice("bad", "The server refused that token."),
    field("Token", input, "The one that the server was started with. It is kept until you sign out or close this tab."),
    h("button", "primary", "Sign in"),
  );
}
