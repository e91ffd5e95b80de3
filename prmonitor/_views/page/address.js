// The whole view lives in the address, so that it can be shared and the back button works.

import { html } from "./dom.js";
import { iso, labelsOf, named } from "./words.js";

// No group's name has a dot, so the page's own settings cannot be taken for one.
const OWN = "view.";

const parts = () => [...new URLSearchParams(location.hash.slice(1))];

export function chosen() {
  const { class: name, window, incident, ...labels } =
    Object.fromEntries(parts().filter(([key]) => !key.startsWith(OWN)));
  return { name, window, incident, labels };
}

export const setting = (key) => new URLSearchParams(location.hash.slice(1)).get(OWN + key);

// The period of an ended alert, if one is asked for.
export function chosenPeriod() {
  const [from, to] = [setting("from"), setting("to")];
  return Date.parse(from) <= Date.parse(to) ? { from: iso(from), to: iso(to) } : null;
}

// What is not named stays as it is, and null takes it out.
export function address(segment, name, changes = {}) {
  const { window, incident, ...own } = { ...chosen(), name: null, labels: null, ...changes };
  const all = {
    ...(segment && labelsOf(segment)), class: name, window, incident,
    ...Object.fromEntries(parts().filter(([key]) => key.startsWith(OWN))),
    ...Object.fromEntries(Object.entries(own).map(([key, value]) => [OWN + key, value])),
  };
  return `#${new URLSearchParams(Object.entries(all).filter(([, value]) => value != null))}`;
}

export const PRESENT = { from: null, to: null, incident: null };

// Relative, for a proxy's path prefix, and without the address's password, which fetch refuses.
export const endpoint = (path) => new URL(path, location.origin + location.pathname);

// `place` tells apart a class's several links, so that focus can follow one when rows move.
export const classLink = (view, name, place) => html("a", {
  href: address(view.entry, name),
  "aria-current": name === view.name && "true",
  "data-focus": `${place} ${name}`,
}, named(name));

// A button that changes one setting.
export const setter = (key, value, text, focus = key) =>
  html("button", { "data-set": key, "data-to": value, "data-focus": focus }, text);
