// Gets what the page shows, from the file itself or from the daemon.

import { chosen, chosenPeriod, endpoint, WHOLE } from "./address.js";
import { concerns, isAsked, isBlind } from "./alerts.js";
import { choose } from "./choice.js";
import { versionPair } from "./versions.js";
import { HOUR, iso, withLacking } from "./words.js";

const PATIENCE = 30e3;
const [COMPARE_EVERY, HISTORY_EVERY] = [10e3, 60e3];
const LONGEST_NAME = 500; // characters of a class that surely fit in a request

export function fromFile(view) {
  const models = withLacking(view.models);
  const { segment, name, of } = choose(view, models, view.incidents);
  const known = segment?.classes.some((each) => each.class === name);
  const entry = segment &&
    { ...segment, ...view.charts?.find(({ model }) => model === segment.model) };
  return { models, entry, of, name: known ? name : segment?.classes[0]?.class };
}

export async function ask(path, query = {}, { method, patience = PATIENCE } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const url = Object.assign(endpoint(path), { search: new URLSearchParams(given) });
  const response = await fetch(url, { method, signal: AbortSignal.timeout(patience) });
  if (response.ok) return response;
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
  const why = plain ? (await response.text()).trim() : `HTTP ${response.status}`;
  throw Object.assign(new Error(why), { status: response.status });
}

const get = async (path, query) => (await ask(path, query)).json();

const answers = new Map();

// For what is costly and changes slowly, so that not every poll asks for it.
async function remembered(path, query, lasting) {
  const [key, now] = [JSON.stringify([path, query]), performance.now()];
  for (const [each, { until }] of answers) if (until < now) answers.delete(each);
  if (!answers.has(key)) answers.set(key, { body: await get(path, query), until: now + lasting });
  return answers.get(key).body;
}

export function failureOf({ name, status, message }) {
  if (status === 401) {
    return { state: "Signed out", reason: "refuses these credentials. Reload the page to sign in" };
  }
  if (status) return { state: "Failing", reason: `answers with an error (${message})` };
  return name === "TimeoutError"
    ? { state: "Stale", reason: "does not answer: it is stopped or very busy" }
    : { state: "Offline", reason: "does not answer" };
}

// Each way round, since nothing but their ages says which version is the candidate.
async function compared(pair) {
  // A version may have been forgotten since it was listed, which is no outage.
  const verdict = (query) => remembered("api/v1/compare", query, COMPARE_EVERY).catch(() => null);
  const answer = pair && await verdict(pair);
  const reverse = answer?.verdict === "no_worse" &&
    await verdict({ ...pair, baseline: pair.candidate, candidate: pair.baseline });
  return answer && { ...answer, reverse };
}

function classQuery(name) {
  const characters = [...name];
  const add = (total, each) => (total * 1000003 + each.codePointAt(0)) % (2 ** 31 - 1);
  const checksum = name ? characters.reduce(add, 0) : null;
  return { class: characters.slice(0, LONGEST_NAME).join(""), checksum };
}

// The reader's, or that of an ended incident. One of an alert is drawn with the time around it.
function periodOf(incidents, alerts) {
  const asked = incidents.find(isAsked);
  const ended = asked?.resolved_at && !asked.alerts.some(isBlind);
  const period =
    chosenPeriod() ?? (ended && { from: iso(asked.since), to: iso(asked.resolved_at) });
  if (!period) return null;
  const [from, to] = [period.from, period.to].map(Date.parse);
  const alerted = [...incidents, ...alerts].some((each) =>
    Date.parse(each.since) === from && Date.parse(each.resolved_at) === to);
  const margin = alerted ? Math.max(to - from, HOUR) : 0;
  const drawn = [Math.max(0, from - margin), to + margin || Infinity];
  return { from: period.from, to: period.to && iso(Math.max(to, from + 1)), drawn };
}

async function fromWindows(overview, { segment, name, of }, alerts, period) {
  const [onset] = alerts.filter((alert) => !alert.resolved_at &&
    (of ? alert.model === segment.model : alert.class === name && concerns(alert, segment)))
    .map((alert) => alert.since).sort();
  const detail = await get("page/model", {
    key: segment.key, window: overview.window, of, ...classQuery(name),
    // Unless the reader has chosen a window, the history goes back far enough to show the fall.
    onset: period?.from ?? (chosen().window ? null : onset),
    until: period && (period.to ?? iso(overview.now)),
  });
  const entry = detail && { ...segment, ...detail };
  if (period) return { entry, of };
  // The entry is a moment newer than its line, and one value must not be shown as two.
  const models = overview.models.map((model) => (model === segment && entry) || model);
  return { entry, of, models, comparison: await compared(versionPair(models, segment)) };
}

// One model's past. Its versions may be gone by now, and its incidents too old to be listed.
async function fromHistory(view, model, { from, to, drawn }, incidents) {
  const past = (path, query) => remembered(path, { model, from, to, ...query }, HISTORY_EVERY);
  const lines = (await past("page/models")).models;
  const models = withLacking(lines.filter((each) => each.events || each.labels?.predictions));
  const { segment, name, of } = choose(view, models, incidents);
  const detail = segment && await past("page/model", { key: segment.key, ...classQuery(name) });
  if (!detail) return {};
  const kept = await past("api/v1/history", {
    class: of ? null : detail.chosen, from: iso(drawn[0]), to: to && iso(drawn[1]),
  }).catch((error) => ({ error: error.message, incidents: [] }));
  const older = kept.incidents.filter(({ id }) => !incidents.some((each) => each.id === id));
  const entry = { ...segment, ...detail, subjects: { [WHOLE]: null } };
  return { entry, of, models, kept, older };
}

// Unless the reader has chosen a window, the model on show does. `suited` is its choice.
export async function fromDaemon(view, suited) {
  const [overview, raised, rejects] = await Promise.all([
    get("page/models", { window: chosen().window ?? suited ?? view.window }),
    get("api/v1/alerts"),
    get("api/v1/rejects"),
  ]);
  overview.models = withLacking(overview.models);
  const incidents = [...raised.incidents, ...raised.resolved_incidents];
  const alerts = [...raised.alerts, ...raised.resolved];
  const [period, choice] = [periodOf(incidents, alerts), choose(view, overview.models, incidents)];
  const { segment } = choice;
  const model = chosen().labels.model ?? (incidents.find(isAsked)?.model || segment?.model);
  const held = !period ||
    (segment?.model === model && Date.parse(period.from) >= (segment?.held_from ?? Infinity));
  const { entry, older = [], ...shown } = (held
    ? segment && await fromWindows(overview, choice, alerts, period)
    : overview.keeps_history && await fromHistory(view, model, period, incidents)) || {};
  if (entry && !chosen().window && !period && !suited && entry.opens_on !== overview.window) {
    return fromDaemon(view, entry.opens_on);
  }
  return {
    ...overview, present: overview.models, of: null, kept: null, comparison: null, ...shown,
    entry, period, name: entry?.chosen,
    incidents: [...incidents, ...older],
    alerts: [...alerts, ...older.flatMap((each) => each.alerts)],
    backlog: raised.backlog, rejects: rejects.last, rejectCounts: rejects.counts,
    warnings: rejects.warnings.map((each) => each.message),
    failure: null,
  };
}
