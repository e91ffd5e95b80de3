// Gets what the page shows, from the file itself or from the daemon.

import { chosen, chosenPeriod, endpoint } from "./address.js";
import { choose } from "./choice.js";
import { byEvidence } from "./models.js";
import { segmentId } from "./words.js";

const PATIENCE = 30e3;
const LONGEST_NAME = 500; // characters of a class that surely fit in a request

export function fromFile(view) {
  const models = byEvidence(view.models);
  const { segment, name } = choose(view, models, view.alerts);
  const known = segment?.classes.some((each) => each.class === name);
  return { models, entry: segment, name: known ? name : segment?.worst?.class };
}

export async function ask(path, query = {}, patience = PATIENCE) {
  const url = Object.assign(endpoint(path), { search: new URLSearchParams(query) });
  const response = await fetch(url, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response;
}

const get = async (path, query) => (await ask(path, query)).json();

export const failureOf = (error) => error.name === "TimeoutError"
  ? { state: "Stale", reason: "it is stopped or very busy" }
  : { state: "Offline", reason: error.message };

export async function fromDaemon(view) {
  const [overview, { alerts: firing, resolved, backlog }, rejects] = await Promise.all([
    get("page/models", { window: chosen().window ?? "" }),
    get("api/v1/alerts"),
    get("api/v1/rejects"),
  ]);
  const [alerts, models] = [[...firing, ...resolved], byEvidence(overview.models)];
  const { segment, name } = choose(view, models, alerts);
  const [onset] = firing
    .filter((alert) => segment && alert.class === name && segmentId(alert) === segmentId(segment))
    .map((alert) => alert.since).sort();
  const past = chosenPeriod();
  const detail = segment && await get("page/model", {
    key: segment.key, window: overview.window, class: [...name].slice(0, LONGEST_NAME).join(""),
    // Unless the reader has chosen a window, the history goes back far enough to show the fall.
    ...(past ? { onset: past.from, until: past.to } : onset && !chosen().window && { onset }),
  });
  return {
    ...overview, models, alerts, backlog, period: past,
    rejects: rejects.last, rejectCounts: rejects.counts,
    warnings: rejects.warnings?.map((each) => each.message),
    entry: detail && { ...segment, ...detail },
    name: detail?.chosen,
    failure: null,
  };
}
