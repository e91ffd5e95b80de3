// Which model and class to show, and what the address asks for that is not there.

import { chosen, setting } from "./address.js";
import { concerns, gravestFirst, isAsked, leading, targetOf } from "./alerts.js";
import { labelsOf, named, segmentId, segmentName } from "./words.js";

// What the address names; failing that, what the gravest alert is about; failing that, the worst.
export function choose(view, models, incidents) {
  const { name, labels } = chosen();
  const leads = gravestFirst(view, incidents).flatMap((incident) => leading(incident)
    .filter((alert) => incident.resolved_at || !alert.resolved_at));
  const asked = Object.entries(labels);
  const fitting = models.filter((model) =>
    asked.every(([label, value]) => labelsOf(model)[label] === value));
  const exact = fitting.find((model) => Object.keys(labelsOf(model)).length === asked.length);
  const kin = models.filter(({ model }) => model === labels.model);
  const pool = exact ? [exact] : [fitting, kin].find((some) => some.length) ?? models;
  const byModel = Map.groupBy(pool, (each) => each.model);
  const home = (alert) => byModel.get(alert.model)?.find((each) => concerns(alert, each));
  const lead = leads.find(home);
  // Healthy models trade places by chance, which must not take one from under the reader.
  const held = view.hash === location.hash && view.entry?.headline && segmentId(view.entry);
  const segment =
    (lead ? home(lead) : held && pool.find((each) => segmentId(each) === held)) || pool[0];
  const blamed = lead && name == null ? targetOf(lead) : {};
  return {
    segment, name: name ?? blamed.name ?? segment?.headline?.class ?? "",
    of: setting("of") ?? blamed.of,
  };
}

export function gone({ entry, name: shown, windows, window: shownWindow, incidents, period }) {
  const { name, window, incident, labels } = chosen();
  const asked = Object.entries(labels);
  const instead = (what) => (what == null ? "" : [" This is ", named(what), " instead."]);
  const found = [];
  if (asked.some(([label, value]) => (entry ? labelsOf(entry)[label] !== value : !period))) {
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
