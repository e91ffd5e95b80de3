// Commands to copy. They name the credentials that the daemon needs, and never hold them.

import { endpoint } from "./address.js";
import { html } from "./dom.js";

const quoted = (url) => (/^[\w.:/@-]+$/.test(url) ? url : `'${url.replaceAll("'", "%27")}'`);

export function command({ access: { credentials } }, words) {
  const url = endpoint(".");
  if (credentials === "basic") Object.assign(url, { username: "USER", password: "PASSWORD" });
  const token = credentials === "token" ? "PRMONITOR_TOKEN=TOKEN " : "";
  return html("pre", { tabindex: 0 },
    `${token}prmonitor ${words} --url ${quoted(url.href.replace(/\/$/, ""))}`);
}

export function posting({ access: { credentials } }, events) {
  const login = { token: ` -H "Authorization: Bearer $PRMONITOR_TOKEN"`, basic: " -u USER" };
  const lines = events.map((event) => `  ${JSON.stringify(event)}`).join(",\n");
  return html("pre", { tabindex: 0 },
    `curl ${quoted(endpoint("api/v1/events").href)}${login[credentials] ?? ""} -d '[\n${lines}]'`);
}
