// Gets the data, from the file itself or from the daemon, and answers the reader.

const POLL_EVERY = 2000;
const POLL_AT_LEAST_EVERY = 30e3;
const LONGEST_NAME = 500; // characters of a class that surely fit in a request

const embedded = JSON.parse(document.getElementById("data").textContent);
const plainTitle = document.title;
let view = { live: !embedded, kind: "live", models: [], alerts: [], find: "", ...embedded };
let round = 0;
let timer;

// What the address names; failing that, the gravest alert's class; failing that, the worst.
function choose(models, alerts) {
  const { class: name, window, ...labels } = chosen();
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

function fromFile() {
  const { segment, name } = choose(view.models, view.alerts);
  const known = segment?.classes.some((each) => each.class === name);
  return { entry: segment, name: known ? name : segment?.worst?.class };
}

// Relative, for a proxy's path prefix, and without the address's password, which fetch refuses.
const endpoint = (path) => new URL(path, location.origin + location.pathname);

async function get(path, query = {}) {
  const url = Object.assign(endpoint(path), { search: new URLSearchParams(query) });
  const response = await fetch(url, { signal: AbortSignal.timeout(POLL_AT_LEAST_EVERY) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

async function fromDaemon() {
  const [overview, { alerts: firing, resolved, backlog }, lastRejects] = await Promise.all([
    get("page/models", { window: chosen().window ?? "" }),
    get("api/v1/alerts"),
    get("api/v1/rejects"),
  ]);
  const alerts = [...firing, ...resolved];
  const { segment, name } = choose(overview.models, alerts);
  const [onset] = firing
    .filter((alert) => segment && alert.class === name && segmentId(alert) === segmentId(segment))
    .map((alert) => alert.since).sort();
  const entry = segment && await get("page/model", {
    key: segment.key, window: overview.window, class: [...name].slice(0, LONGEST_NAME).join(""),
    // Unless the reader has chosen a window, the history goes back far enough to show the fall.
    ...(onset && !chosen().window && { onset }),
  });
  return {
    ...overview, alerts, backlog, lastRejects, segment, entry,
    name: entry?.classes.find((each) => "history" in each).class,
    loadedAt: Date.now(),
    failure: null,
  };
}

function render() {
  const focus = document.activeElement.dataset?.focus;
  patch(document.getElementById("page"), page(view));
  // These two hold state that attributes do not.
  const [menu, find] = ["model", "find"].map((id) => document.getElementById(id));
  if (menu && menu.value !== address(view.entry)) menu.value = address(view.entry);
  if (find && find.value !== view.find) find.value = view.find;
  if (focus && document.activeElement.dataset.focus !== focus) {
    document.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
  }
  const [[alert] = []] = incidents(view.alerts.filter((each) => view.live && !each.resolved_at));
  document.title = alert ? `\u25b2 ${alert.class} ${alert.metric}${DOT}${plainTitle}` : plainTitle;
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++round, performance.now()];
  const news = embedded
    ? fromFile()
    : await fromDaemon().catch((error) => ({ failure: error.message }));
  if (mine !== round) return; // the reader has chosen something else meanwhile
  if (view.live && !document.hidden) {
    // Slow answers mean a large or busy daemon, of whose time a page should take a tenth at most.
    const pause = Math.min(10 * (performance.now() - began), POLL_AT_LEAST_EVERY);
    timer = setTimeout(refresh, Math.max(pause, POLL_EVERY));
  }
  view = { ...view, ...news, hash: location.hash };
  const id = view.entry && segmentId(view.entry);
  const own = view.alerts.filter((alert) => segmentId(alert) === id);
  view.alertsByClass = Map.groupBy(own, (alert) => alert.class);
  render();
}

addEventListener("hashchange", refresh);
addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("change", ({ target }) => {
  if (target.id === "model") location.hash = target.value;
});
addEventListener("input", ({ target }) => {
  if (target.id !== "find") return;
  view.find = target.value;
  render();
});
addEventListener("click", ({ target }) => {
  if (target.dataset?.list) {
    lengths.set(target.dataset.list, Number(target.dataset.length));
    render();
  }
  // What these links change may be out of sight.
  if (target.closest("#models a, #log a")) {
    document.querySelector("#tiles, #empty")?.scrollIntoView({ block: "nearest" });
  } else if (target.closest(".charts a")) {
    document.getElementById("history")?.scrollIntoView({ block: "nearest" });
  }
});
refresh();
