// Builds and updates the page. Strings only ever become text nodes, so users' text cannot turn into markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/** Handlers are properties, so that `patch` can move them to the element that stays. */
const handlers = ["onclick", "onsubmit", "oninput", "onchange"];

/** @param {Child[]} children @returns {Node[]} */
function nodesOf(children) {
  return children
    .flat(2)
    .filter((child) => child !== false && child !== null && child !== undefined && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children @returns {E} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * Makes an element. A string in place of the attributes is its class.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes | string} attributes @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const named = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  return fill(document.createElement(tag), named, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.id} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * Makes the parent show the children, but keeps each node that has the same tag, id and data-key.
 * Focus, selected text, open details and half-typed input therefore outlive a refresh.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const wanted = nodesOf(children).map((fresh) => {
    const kept = spare.get(identity(fresh))?.shift();
    if (kept && kept !== fresh) update(kept, fresh);
    return kept ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    // A node that is moved loses the focus, so the nodes in its way are moved instead, when their turn comes.
    const stays = node === next || (node.parentNode === parent && node.contains(document.activeElement));
    if (stays) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} kept @param {Node} fresh */
function update(kept, fresh) {
  if (!(kept instanceof Element && fresh instanceof Element)) {
    if (kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue;
    return;
  }
  if (kept.matches(".popover[open]")) return; // its form is being filled in
  for (const name of new Set([...kept.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === kept.getAttribute(name)) continue;
    if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
  }
  for (const name of handlers) Reflect.set(kept, name, Reflect.get(fresh, name));
  patch(kept, [...fresh.childNodes]);
}

/** Returns an element of index.html. @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** Returns a function that reads a form's field. @param {HTMLFormElement} form */
export function fieldsOf(form) {
  const data = new FormData(form);
  return (/** @type {string} */ name) => String(data.get(name) ?? "").trim();
}

/** @param {(form: HTMLFormElement) => unknown} handle @returns {(event: Event) => void} */
export function submitted(handle) {
  return (event) => {
    event.preventDefault();
    if (event.currentTarget instanceof HTMLFormElement) handle(event.currentTarget);
  };
}
