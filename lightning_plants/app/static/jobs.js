// Training, and tables of all the photos: starting them, and showing how they go.

import * as api from "./api.js";
import { $, ask, fill, make } from "./dom.js";
import { showTable } from "./measuring.js";

const CONFIGS = {
  classify: "a class for each photo",
  count: "a point for each object",
  detect: "boxes",
  detect_fast: "boxes, by a small model for the field",
  detect_large: "boxes, by a large model for a GPU",
  segment: "an outline for each object",
  semantic: "a class for each pixel",
};

export async function train(page) {
  await page.leave();
  const { configs } = await page.post("configs");
  if (!configs.length) throw new Error("Label some photos first.");
  const options = configs.map((value) => make("option", { value }, `${value}: ${CONFIGS[value]}`));
  const config = make("select", { id: "config", ariaLabel: "Config" }, ...options);
  const epochs = make("input", { id: "epochs", type: "number", min: 1, placeholder: "Epochs: to suit the data", ariaLabel: "Epochs" });
  if (await ask("Train a model on the labelled photos. You can go on labelling meanwhile.", { ok: "Train" }, config, epochs)) {
    await page.post("train", { config: config.value, epochs: Number(epochs.value) || null });
  }
}

export async function tabulate(page, what) {
  await page.leave();
  await page.post("tabulate", { what, scale: $("scale-text").value.trim() || null });
}

function fileButton(page, kind, name) {
  const href = api.link(`jobs/${kind}/files/${name}`);
  if (!name.endsWith(".csv")) return make("a", { href, target: "_blank", id: "report" }, "Open the report");
  const save = () => make("a", { href, download: name }).click();
  const show = async () => showTable(`${name}: up to 200 rows`, await api.get(`jobs/${kind}/rows/${name}`), save);
  return make("button", { onclick: () => page.command(show) }, name);
}

export function refreshJobs(page) {
  for (const kind of ["training", "table"]) {
    const job = page.state.jobs[kind];
    const id = `${kind}-job`;
    $(id).hidden = !job;
    if (!job) continue;
    const { status, epoch, share, lines, files, folder } = job;
    const [bar, log] = [$(id).querySelector("progress"), $(id).querySelector("pre")];
    $(id).querySelector("small").textContent = `${status[0].toUpperCase()}${status.slice(1)}: ${folder}`;
    $(id).querySelector("b").textContent = status === "running" ? epoch : "";
    bar.hidden = $(`stop-${kind}`).hidden = status !== "running";
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
    if (log.textContent !== lines.join("\n")) Object.assign(log, { textContent: lines.join("\n"), scrollTop: 1e6 });
    fill(`${kind}-files`, [files, api.link(folder)], () => files.map((name) => fileButton(page, kind, name)));
  }
}
