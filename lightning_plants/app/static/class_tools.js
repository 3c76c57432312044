// Work on a class across the folder: renaming, merging and removing it, and the grid of its crops.

import * as api from "./api.js";
import { $, ask, make, plural, warn } from "./dom.js";

const CROP_SIDE = 128;

export async function editClass(page, old) {
  const typed = make("input", { id: "typed-name", value: old, maxLength: 200, ariaLabel: "New name" });
  typed.setAttribute("list", "known-names");
  $("known-names").replaceChildren(...page.names.map((value) => make("option", { value })));
  const question = `Give “${old}” a new name, or another class's name to merge the two.`;
  const answer = await ask(question, { rename: "Rename or merge", crops: "See all its labels", remove: "Remove" }, typed);
  if (!answer) return;
  await page.leave();
  if (answer === "crops") return new Grid(page, old).show();
  const change = { old, new: answer === "rename" ? typed.value : null };
  const { new: name, is_renaming, labels, photos } = await page.during("Counting", page.post("recast", { ...change, only_counts: true }));
  const what = name === null ? "is removed, with" : `is ${is_renaming ? "renamed" : "merged into"} “${name}”, in`;
  const preview = `“${old}” ${what} ${plural(labels, "label")} on ${plural(photos, "photo")}. It is saved at once, and Undo takes it back.`;
  if (!(await ask(preview, { ok: "Go on" }))) return;
  const wasChosen = page.className === old;
  await page.during("Saving", page.post("recast", change));
  if (wasChosen && name) page.className = name;
  await page.reopen();
}

// All the labels of one class, side by side. Strays are picked by a click, and relabelled together.
class Grid {
  picked = new Set();

  constructor(page, name) {
    Object.assign(this, { page, name });
  }

  async show() {
    const { page, name } = this;
    $("grid-title").textContent = `The labels of “${name}”. Pick the strays; a double click opens the photo.`;
    $("grid-class").replaceChildren(...page.names.filter((own) => own !== name).map((value) => make("option", { value }, value)));
    $("grid-more").onclick = () => this.#more().catch(warn);
    $("grid-relabel").onclick = () => this.#relabel($("grid-class").value);
    $("grid-delete").onclick = () => this.#relabel(null);
    await this.#fill();
    Object.assign($("grid"), { returnValue: "" }).showModal();
    await new Promise((closed) => ($("grid").onclose = closed));
    await ($("grid").returnValue ? page.open(Number($("grid").returnValue)) : page.reopen());
  }

  #fill() {
    this.next = 0;
    this.picked.clear();
    $("crops").replaceChildren();
    return this.#more();
  }

  async #more() {
    const { crops, next } = await api.get(`crops?name=${encodeURIComponent(this.name)}&start=${this.next}`);
    this.next = next;
    $("crops").append(...crops.map((crop) => this.#cell(crop)));
    this.#refresh();
  }

  #cell(crop) {
    const { number, box } = crop;
    const margin = box.length && Math.max(0.15 * Math.max(box[2] - box[0], box[3] - box[1]), box[2] - box[0] < 2 ? 32 : 4);
    const window = box.map((edge, side) => `&window=${Math.round(edge + (side < 2 ? -margin : margin))}`).join("");
    const picture = make("img", { loading: "lazy", alt: "", src: api.link(`photos/${number}/picture?side=${CROP_SIDE}${window}`) });
    const cell = make("button", { title: this.page.state.photos[number], ariaPressed: false }, picture);
    cell.ondblclick = () => $("grid").close(String(number));
    cell.onclick = () => {
      cell.ariaPressed = !this.picked.delete(crop) && Boolean(this.picked.add(crop));
      this.#refresh();
    };
    return cell;
  }

  #refresh(remark = "") {
    $("grid-more").hidden = this.next === null;
    $("grid-delete").disabled = !this.picked.size;
    $("grid-relabel").disabled = !this.picked.size || !$("grid-class").value;
    $("grid-count").textContent = remark || `${this.picked.size} of ${$("crops").children.length} picked`;
  }

  async #relabel(name) {
    const places = {};
    for (const { number, place } of this.picked) (places[number] ??= []).push(place);
    try {
      await this.page.post("relabel", { places, old: this.name, new: name });
      await this.#fill();
    } catch (error) {
      this.#refresh(error.message);
    }
  }
}
