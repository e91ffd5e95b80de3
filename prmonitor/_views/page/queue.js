// The predictions to label next, as a file for a spreadsheet.

import { command } from "./commands.js";
import { ask } from "./data.js";
import { action, html, note } from "./dom.js";

export function queueForm(view) {
  const { model } = view.entry;
  const { saved, problem } = view.download?.model === model ? view.download : {};
  return html("div", { id: "queue" },
    html("h3", {}, "Label the predictions that would teach the most"),
    html("div", { class: "choices" },
      html("label", {}, "How many",
        html("input", { id: "queue-size", type: "number", min: 1, max: 10000, value: 100 })),
      action("download", model, "Download the queue")),
    note("Each prediction is handed out only once."),
    html("div", { "aria-live": "polite" },
      problem && html("p", { class: "worse" }, `Nothing was downloaded: ${problem}`),
      saved && [html("p", {}, "Fill in the column label, and send the file back:"),
        command(view, "label queue.csv")]));
}

export async function downloadQueue(model) {
  const query = { model, n: document.getElementById("queue-size").value, format: "csv" };
  const file = await (await ask("api/v1/queue", query)).blob();
  if (!(await file.text()).trim().includes("\n")) throw new Error("no prediction is waiting");
  const href = URL.createObjectURL(file);
  html("a", { href, download: "queue.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}
