// Builds elements from values. A string always becomes a text node, so nobody's text can become markup.

const SVG_TAGS = new Set(["svg", "path", "g"]);
const EVENTS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onpointermove", "onpointerleave", "onblur"];

/** `h("a.button", {href}, "text")`. The attributes are optional. A child that is null or false is left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  if (classes.length > 0) node.classList.add(...classes);
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (value === null || value === undefined || value === false) continue;
    if (EVENTS.includes(name)) node[name] = value;
    else if (name === "class") node.classList.add(value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

/** Makes `shown` look like `wanted` in place, so that focus, typing, scrolling and animations outlast an update. */
export function morph(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  if (shown.id !== wanted.id) return shown.replaceWith(wanted);
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) === value) continue;
    // The content policy forbids setting the attribute.
    if (name === "style") shown.style.cssText = value;
    else shown.setAttribute(name, value);
  }
  for (const name of EVENTS) shown[name] = wanted[name];
  const old = [...shown.childNodes];
  const fresh = [...wanted.childNodes];
  for (const [i, child] of fresh.entries()) i < old.length ? morph(old[i], child) : shown.append(child);
  for (const child of old.slice(fresh.length)) child.remove();
}

/** Draws the page again from the data that it has. */
export const redraw = () => dispatchEvent(new Event("redraw"));
/** Fetches the page's data again. */
export const reload = () => dispatchEvent(new Event("reload"));

/** What a widget remembers, such as a table's order, until the next page. */
export const memory = new Map();
export function remembered(id, first) {
  if (!memory.has(id)) memory.set(id, first);
  return memory.get(id);
}
