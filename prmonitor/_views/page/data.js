// Gets what the page shows, from the file itself or from the daemon.

import { chosen, chosenPeriod, endpoint } from "./address.js";
import { isAsked } from "./alerts.js";
import { choose } from "./choice.js";
import { versionPair } from "./versions.js";
import { segmentId } from "./words.js";

const PATIENCE = 30e3;
const COMPARE_EVERY = 10e3;
const LONGEST_NAME = 500; // characters of a class that surely fit in a request

export function fromFile(view) {
  const { models } = view;
  const { segment, name } = choose(view, models, view.incidents);
  const known = segment?.classes.some((each) => each.class === name);
  return { models, entry: segment, name: known ? name : segment?.classes[0]?.class };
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

// A verdict changes slowly and may take in thousands of classes, so not every poll asks for it.
async function compared(view, pair, now) {
  const asked = JSON.stringify(pair);
  if (view.comparison?.asked === asked && now < view.comparison.at + COMPARE_EVERY) {
    return view.comparison;
  }
  // A version may have been forgotten since it was listed, which is no outage.
  const answer = pair && await get("api/v1/compare", pair).catch(() => null);
  return answer && { ...answer, asked, at: now };
}

// Unless the reader has chosen a window, the model on show does. `suited` is its choice.
export async function fromDaemon(view, suited) {
  const [overview, raised, rejects] = await Promise.all([
    get("page/models", { window: chosen().window ?? suited ?? view.window ?? "" }),
    get("api/v1/alerts"),
    get("api/v1/rejects"),
  ]);
  const incidents = [...raised.incidents, ...raised.resolved_incidents];
  const { models } = overview;
  const { segment, name } = choose(view, models, incidents);
  const [onset] = raised.alerts
    .filter((alert) => segment && alert.class === name && segmentId(alert) === segmentId(segment))
    .map((alert) => alert.since).sort();
  const ended = !raised.incidents.some(isAsked) && raised.resolved_incidents.find(isAsked);
  const past = chosenPeriod() ?? (ended && { from: ended.since, to: ended.resolved_at });
  const detail = segment && await get("page/model", {
    key: segment.key, window: overview.window, class: [...name].slice(0, LONGEST_NAME).join(""),
    // Unless the reader has chosen a window, the history goes back far enough to show the fall.
    ...(past ? { onset: past.from, until: past.to } : onset && !chosen().window && { onset }),
  });
  if (detail && !chosen().window && !past && !suited && detail.opens_on !== overview.window) {
    return fromDaemon(view, detail.opens_on);
  }
  const entry = detail && { ...segment, ...detail };
  return {
    ...overview, entry, incidents, period: past,
    alerts: [...raised.alerts, ...raised.resolved], backlog: raised.backlog,
    rejects: rejects.last, rejectCounts: rejects.counts,
    warnings: rejects.warnings?.map((each) => each.message),
    // The entry is a moment newer than its line, and one value must not be shown as two.
    models: models.map((model) => (model === segment && !past && entry) || model),
    name: detail?.chosen,
    comparison: segment && await compared(view, versionPair(models, segment), overview.now),
    failure: null,
  };
}
