// Which model and class to show, and what the address asks for that is not there.

import { chosen } from "./address.js";
import { incidents } from "./alerts.js";
import { labelsOf, named, segmentId, segmentName } from "./words.js";

// What the address names; failing that, the gravest alert's class; failing that, the worst.
export function choose(view, models, alerts) {
  const { name, labels } = chosen();
  const firing = alerts.filter((alert) => !alert.resolved_at);
  const leads = incidents(view.live || firing.length ? firing : alerts).map(([alert]) => alert);
  const asked = Object.entries(labels);
  const fitting = models.filter((model) =>
    asked.every(([label, value]) => labelsOf(model)[label] === value));
  const exact = fitting.find((model) => Object.keys(labelsOf(model)).length === asked.length);
  const pool = exact ? [exact] : fitting.length ? fitting : models;
  const byId = new Map(pool.map((model) => [segmentId(model), model]));
  const lead = leads.find((alert) => byId.has(segmentId(alert)));
  // Healthy models trade places by chance, which must not take one from under the reader.
  const held = view.hash === location.hash && view.entry?.worst && view.entry;
  const wanted = lead ?? held;
  const segment = (wanted && byId.get(segmentId(wanted))) || pool[0];
  return { segment, name: name ?? lead?.class ?? segment?.worst?.class ?? "" };
}

export function gone({ entry, name: shown, windows, window: shownWindow }) {
  const { name, window, labels } = chosen();
  const asked = Object.entries(labels);
  const instead = (what) => (what == null ? "" : [" This is ", named(what), " instead."]);
  const found = [];
  if (asked.some(([label, value]) => !entry || labelsOf(entry)[label] !== value)) {
    const wanted = asked.map((pair) => pair.join(" ")).join(", ");
    found.push(["There is no ", named(wanted), " here.", instead(entry && segmentName(entry))]);
  } else if (entry && name != null && name !== shown) {
    found.push([named(segmentName(entry)), " has no class ", named(name), ".", instead(shown)]);
  }
  if (windows && window != null && window !== shownWindow) {
    found.push(["There is no window ", named(window), ".", instead(shownWindow)]);
  }
  return found;
}
