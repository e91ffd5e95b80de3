// Which model and class to show, and what the address asks for that is not there.

import { chosen } from "./address.js";
import { gravestFirst, hasClass, isAsked, leading } from "./alerts.js";
import { labelsOf, named, segmentId, segmentName } from "./words.js";

// What the address names; failing that, the gravest alert's class; failing that, the worst.
export function choose(view, models, incidents) {
  const { name, labels } = chosen();
  const leads = gravestFirst(view, incidents).flatMap(leading);
  const asked = Object.entries(labels);
  const fitting = models.filter((model) =>
    asked.every(([label, value]) => labelsOf(model)[label] === value));
  const exact = fitting.find((model) => Object.keys(labelsOf(model)).length === asked.length);
  const pool = exact ? [exact] : fitting.length ? fitting : models;
  const byId = new Map(pool.map((model) => [segmentId(model), model]));
  // An alert on a whole model names no class, version or group.
  const home = (alert) => byId.get(segmentId(alert)) ??
    (!hasClass(alert) && pool.find(({ model }) => model === alert.model));
  const lead = leads.find(home);
  // Healthy models trade places by chance, which must not take one from under the reader.
  const held = view.hash === location.hash && view.entry?.headline && view.entry;
  const segment = (lead ? home(lead) : held && byId.get(segmentId(held))) || pool[0];
  const blamed = lead && hasClass(lead) ? lead.class : null;
  return { segment, name: name ?? blamed ?? segment?.headline?.class ?? "" };
}

export function gone({ entry, name: shown, windows, window: shownWindow, incidents }) {
  const { name, window, incident, labels } = chosen();
  const asked = Object.entries(labels);
  const instead = (what) => (what == null ? "" : [" This is ", named(what), " instead."]);
  const found = [];
  if (asked.some(([label, value]) => !entry || labelsOf(entry)[label] !== value)) {
    const wanted = asked.map((pair) => pair.join(" ")).join(", ");
    found.push(["There is no ", named(wanted), " here.", instead(entry && segmentName(entry))]);
  } else if (entry && name != null && name !== shown) {
    found.push([named(segmentName(entry)), " has no class ", named(name), ".", instead(shown)]);
  }
  if (incident != null && !incidents.some(isAsked)) {
    found.push(["There is no incident ", named(incident), " here. It may be too old to be kept."]);
  }
  if (windows && window != null && window !== shownWindow) {
    found.push(["There is no window ", named(window), ".", instead(shownWindow)]);
  }
  return found;
}
