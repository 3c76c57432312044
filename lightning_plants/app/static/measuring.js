// A scale that is drawn on the photo, and the traits of its outlines.

import * as api from "./api.js";
import { $, ask, csv, download, make, table } from "./dom.js";

export const stemOf = (photo) => photo.name.split("/").at(-1).replace(/\.\w+$/, "");

export function showTable(title, rows, save) {
  $("table-title").textContent = title;
  $("table-rows").replaceChildren(table(rows));
  $("table-save").onclick = save;
  $("table").showModal();
}

export async function setScale(page, line) {
  const length = make("input", { id: "length", placeholder: "50 mm", ariaLabel: "Length" });
  const answers = { own: "Use it for this photo", all: "Use it for all photos" };
  const answer = await ask("How long is that line? One scale suits all photos only if they were taken from one distance.", answers, length);
  if (!answer) return;
  page.photo.scale = await api.post(`photos/${page.photo.number}/scale`, { line, length: length.value });
  if (answer === "all") $("scale-text").value = page.photo.scale.text;
  page.pointer.use(null);
}

export async function measurePhoto(page) {
  const { photo, editor } = page;
  const asked = { objects: editor.objects, scale: photo.scale?.text ?? ($("scale-text").value.trim() || null) };
  const rows = await page.during("Measuring", api.post(`photos/${photo.number}/traits`, asked));
  const named = rows.map((row, place) => [place ? photo.name : "image", ...row]);
  showTable(photo.name, rows, () => download(csv(named), `${stemOf(photo)}_traits.csv`));
}
