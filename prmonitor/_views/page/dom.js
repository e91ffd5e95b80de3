// Elements are built from nodes and never from markup, so users' names stay text.

export const spelt = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

// Spells out what could hide or reorder text. Joiners are ordinary writing.
export const legible = (text) => text.replace(/(?!\n|\u200c|\u200d)[\p{Cc}\p{Cf}]/gu, spelt);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    element.setAttribute(name, name === "title" ? legible(value) : value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0)
    .map((child) => (typeof child === "string" ? legible(child) : child)));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Charts are placed in percent, so that they follow their column's width with no script.
export const percent = (share) => `${(100 * share).toFixed(2)}%`;

export const hidden = (text) => html("span", { class: "hidden" }, text);

export const panel = (id, title, hint, ...body) =>
  html("section", { id, class: "panel", tabindex: -1, "aria-labelledby": `${id}-title` },
    html("h2", { id: `${id}-title` }, title),
    html("p", { class: "hint" }, hint),
    body);

export const note = (...text) => html("p", { class: "note" }, text);

// A button that `main.js` answers.
export const action = (name, id, text, attributes) => html("button",
  { type: "button", "data-act": name, "data-id": id, "data-focus": name, ...attributes }, text);

export const fact = (term, text, aside) =>
  html("div", {}, html("dt", {}, term), html("dd", {}, text), html("dd", { class: "note" }, aside));

export const table = (headings, rows, attributes = {}) =>
  html("table", attributes, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));

export const heading = (text, kind) => html("th", { scope: "col", class: kind }, text);

export const numberCell = (text, kind = "") => html("td", { class: `number ${kind}` }, text);

// Changes only what differs, which keeps scrolling, selected text and open menus across a poll.
export function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType === Node.TEXT_NODE) return node.replaceData(0, node.length, wanted.data);
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const [old, fresh] = [[...node.childNodes], [...wanted.childNodes]];
  for (const [at, child] of fresh.entries()) {
    if (old[at]) patch(old[at], child);
    else node.append(child);
  }
  for (const child of old.slice(fresh.length)) child.remove();
}

// For a table that may be wider than a phone.
export const wide = (content) => html("div", { class: "wide", tabindex: 0 }, content);
