// The whole view lives in the address, so that it can be shared and the back button works.

import { html } from "./dom.js";
import { iso, labelsOf, named } from "./words.js";

// No group's name has a dot, so the page's own settings cannot be taken for one.
const OWN = "view.";
// A group may be called "incident", and then goes by this.
const INCIDENT_GROUP = "group.incident";

const parts = () => [...new URLSearchParams(location.hash.slice(1))];

export function chosen() {
  const { class: name, window, incident, [INCIDENT_GROUP]: group, ...labels } =
    Object.fromEntries(parts().filter(([key]) => !key.startsWith(OWN)));
  return { name, window, incident, labels: { ...labels, ...(group && { incident: group }) } };
}

export const setting = (key) => new URLSearchParams(location.hash.slice(1)).get(OWN + key);

// With no end, it runs to the present.
export function chosenPeriod() {
  const [from, to] = [setting("from"), setting("to")].map(Date.parse);
  const sound = from >= 0 && !(to <= from) && !(Math.max(from, to || 0) > Date.UTC(9999));
  return sound ? { from: iso(from), to: to ? iso(to) : null } : null;
}

// What is not named stays as it is, and null takes it out. `of` is the history's subject, if that
// is not the class.
export function address(segment, name, changes = {}) {
  const { window, incident, ...own } =
    { ...chosen(), name: null, labels: null, of: null, ...changes };
  const { incident: group, ...labels } = segment ? labelsOf(segment) : {};
  const all = {
    ...labels, [INCIDENT_GROUP]: group, class: name, window, incident,
    ...Object.fromEntries(parts().filter(([key]) => key.startsWith(OWN))),
    ...Object.fromEntries(Object.entries(own).map(([key, value]) => [OWN + key, value])),
  };
  return `#${new URLSearchParams(Object.entries(all).filter(([, value]) => value != null))}`;
}

// Also names what is on show, which until then may have followed the alerts.
export function here(view, changes) {
  const { name, labels: { model, version, ...groups } } = chosen();
  const segment = view.entry ?? { model, version, groups };
  return address(segment, view.name ?? name, { of: setting("of") ?? view.of, ...changes });
}

// Another model has other incidents, versions and scores.
export const modelAddress = (segment) =>
  address(segment, null, { incident: null, baseline: null, candidate: null, threshold: null });

export const PRESENT = { from: null, to: null, incident: null };

// The subject that stands for all of a model's classes, versions and groups.
export const WHOLE = "model";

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
