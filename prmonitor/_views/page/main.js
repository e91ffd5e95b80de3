// Keeps the page current, and answers the reader.

import { address, PRESENT, setting } from "./address.js";
import { gravestFirst, leading, subject } from "./alerts.js";
import { gone } from "./choice.js";
import { ask, failureOf, fromDaemon, fromFile } from "./data.js";
import { patch } from "./dom.js";
import { page } from "./views.js";
import { DOT, segmentId } from "./words.js";

const POLL_EVERY = 2000;
const POLL_AT_LEAST_EVERY = 30e3;
// After this long with no answer the daemon is asked for a sign of life, and gets as long again.
const QUIET = 4000;

const embedded = JSON.parse(document.getElementById("data").textContent);
const plainTitle = document.title;
let view = { live: !embedded, kind: "live", models: [], alerts: [], incidents: [], ...embedded };
let round = 0;
let timer;
let pulse;

function render(news = {}) {
  view = { ...view, ...news };
  const focus = document.activeElement.dataset?.focus;
  patch(document.getElementById("page"), page(view));
  // These hold state that attributes do not.
  for (const menu of document.querySelectorAll("select")) {
    if (menu.value !== menu.dataset.value) menu.value = menu.dataset.value;
  }
  const box = document.getElementById("find");
  if (box && box.value !== (setting("find") ?? "")) box.value = setting("find");
  if (focus && document.activeElement.dataset.focus !== focus) {
    document.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
  }
  const [open] = gravestFirst(view, view.incidents)
    .filter((each) => view.live && !each.resolved_at && each.severity !== "info");
  document.title = open ? `\u25b2 ${subject(leading(open)[0])}${DOT}${plainTitle}` : plainTitle;
}

// A large poll may rightly be slow or rare, so whether the daemon lives is asked apart from it.
function watchPulse() {
  clearTimeout(pulse);
  if (document.hidden) return;
  const mine = setTimeout(async () => {
    const failure = await ask("-/healthy", {}, QUIET).then(() => null, failureOf);
    if (pulse !== mine) return; // a poll has been answered meanwhile
    watchPulse();
    if (failure) render({ failure });
    else if (view.failure) refresh();
  }, QUIET);
  pulse = mine;
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++round, performance.now()];
  const news = embedded
    ? fromFile(view)
    : await fromDaemon(view).catch((error) => ({ failure: failureOf(error) }));
  if (mine !== round) return; // the reader has chosen something else meanwhile
  if (view.live && !document.hidden) {
    // Slow answers mean a large or busy daemon, of whose time a page should take a tenth at most.
    const pause = view.failure ? 0 : 10 * (performance.now() - began);
    timer = setTimeout(refresh, Math.max(Math.min(pause, POLL_AT_LEAST_EVERY), POLL_EVERY));
    watchPulse();
  }
  if (news.failure) return render(news);
  const id = news.entry && segmentId(news.entry);
  const own = (news.alerts ?? view.alerts).filter((alert) => segmentId(alert) === id);
  const alertsByClass = Map.groupBy(own, (alert) => alert.class);
  render({ ...news, alertsByClass, gone: gone({ ...view, ...news }), hash: location.hash });
}

// Also names the model and class on show, which until then may have followed the alerts.
function amend(changes) {
  history.replaceState(null, "", new URL(address(view.entry, view.name, changes), location.href));
  render();
}

async function openModel(id) {
  const href = address(view.models.find((model) => segmentId(model) === id), null, PRESENT);
  history.pushState(null, "", new URL(href, location.href));
  await refresh();
  if (view.entry && segmentId(view.entry) === id) amend();
}

const reveal = (selector) => document.querySelector(selector)?.scrollIntoView({ block: "nearest" });

function click(event) {
  const { target } = event;
  const [button, link] = [target.closest("[data-set]"), target.closest('a[href^="#"]')];
  if (button) {
    event.preventDefault();
    amend({ [button.dataset.set]: button.dataset.to });
  } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    // In a notebook's frame, the browser would take the link as one into the page around it.
    event.preventDefault();
    location.hash = link.getAttribute("href");
    // What these links change may be out of sight.
    if (link.dataset.focus?.startsWith("incident")) reveal("header");
    else if (link.closest("#models, #log")) reveal("#notices:not(:empty), #tiles, #empty");
    else if (link.closest(".charts, #classes")) reveal("#history, .report #confusions");
  }
}

addEventListener("click", click);
addEventListener("hashchange", refresh);
addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("beforeprint", () => render({ printing: true }));
addEventListener("afterprint", () => render({ printing: false }));
addEventListener("change", ({ target: { id, value, dataset } }) => {
  if (id === "model") openModel(value);
  else if (dataset.role) location.hash = address(view.entry, view.name, { [dataset.role]: value });
});
addEventListener("input", ({ target }) =>
  target.id === "find" && amend({ find: target.value || null }));
addEventListener("keydown", ({ target, key: pressed, isComposing }) => {
  if (target.id !== "find" || pressed !== "Enter" || isComposing) return;
  document.querySelector("#scores tbody a")?.click();
});
if (view.live) watchPulse();
refresh();
