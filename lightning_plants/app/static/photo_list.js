// The folder's photos, in the chosen order, with what is done. The link's hash keeps the place.

import * as api from "./api.js";
import { $, fill, make, plural, warn } from "./dom.js";

const MARKS = { d: "✓", t: "○", n: "–", draft: "✎" };
const AROUND = 150; // photos listed on each side of the open one: thousands would slow the page
const RANKED = ["doubt", "disagreement"];
const WHEN_EMPTY = {
  all: "No photo has that in its name.",
  unlabelled: "No photo is unlabelled.",
  doubt: "No photo is still to do.",
  disagreement: "The model agrees with all the labels.",
};

export class PhotoList {
  current = null;
  #trail = []; // the photos that were opened from a ranked list, which keep their places
  #ranked = null;

  constructor(page) {
    this.page = page;
    const [number, by = "all"] = location.hash.slice(1).split(",");
    const { photos, statuses, drafts } = page.state;
    this.first = number && number in photos ? Number(number) : (drafts[0] ?? Math.max(0, statuses.indexOf("t")));
    $("order").value = by in WHEN_EMPTY && (page.state.has_model || !RANKED.includes(by)) ? by : "all";
    this.#select();
    $("photos").onchange = ({ target }) => this.#open(Number(target.value), target.blur());
    $("search").oninput = () => (this.#select(), this.refresh());
    $("order").onchange = ({ target }) => {
      target.blur();
      this.#trail = [];
      this.#ranked = null;
      this.#select();
      this.#mark();
      if (!this.isRanked && !this.order.includes(this.current)) this.#open(this.order[0]);
      this.poll().catch(warn);
    };
  }

  get isRanked() {
    return RANKED.includes($("order").value);
  }

  #open(number) {
    this.page.command(() => this.page.open(number), true);
  }

  #select() {
    const { photos, statuses } = this.page.state;
    const [by, text] = [$("order").value, $("search").value.trim().normalize().toLowerCase()];
    const listed = this.isRanked
      ? [...new Set([...this.#trail, ...(this.#ranked?.order ?? [])])]
      : [...photos.keys()].filter((number) => by === "all" || statuses[number] !== "d");
    this.order = text ? listed.filter((number) => photos[number].normalize().toLowerCase().includes(text)) : listed;
  }

  // Until a photo of a ranked list is opened, the next is its first.
  neighbour(step) {
    const isOn = !this.isRanked || this.#trail.includes(this.current);
    return this.order[(isOn ? this.order.indexOf(this.current) : -1) + step];
  }

  // The photos that the user is likely to open next.
  ahead() {
    return [1, 2, -1].map((step) => this.neighbour(step)).filter((number) => number >= 0);
  }

  #mark() {
    history.replaceState(null, "", `${location.search}#${this.current},${$("order").value}`);
  }

  visit(number) {
    const isNew = number !== this.current || this.#ranked;
    this.current = number;
    this.#mark();
    if (!this.isRanked) return;
    if (isNew && this.#ranked && !this.#trail.includes(number)) this.#trail.push(number);
    this.#select();
    if ($("order").value !== "disagreement" || this.page.state.statuses[number] !== "d") return;
    const { photo } = this.page;
    api.get(`photos/${number}/disputes`).then((disputes) => ((photo.disputes = disputes), this.page.refresh()), warn);
  }

  // Fetches the ranking so far. It never opens a photo.
  async poll() {
    const by = $("order").value;
    if (this.isRanked && this.page.state.model) {
      const ranked = await api.get(`order?by=${by}`);
      if (by !== $("order").value) return;
      this.#ranked = ranked;
      this.#select();
    }
    this.refresh();
  }

  #remark() {
    const { judged, of } = this.#ranked ?? {};
    if (this.isRanked && !(judged >= of)) return of ? `The model has looked at ${judged} of ${of}.` : "The model is starting.";
    return this.order.length ? "" : WHEN_EMPTY[$("search").value.trim() ? "all" : $("order").value];
  }

  refresh() {
    const { photos, statuses, drafts } = this.page.state;
    $("ranking").textContent = this.#remark();
    const key = [statuses, this.order, this.current, drafts.join()];
    if (this.shown?.every((part, i) => part === key[i])) return;
    this.shown = key;
    const [done, empty] = ["d", "n"].map((letter) => statuses.split(letter).length - 1);
    Object.assign($("progress"), { max: photos.length, value: done + empty });
    $("progress-text").textContent = `${done} of ${photos.length} photos are labelled${empty ? `, and ${empty} count as empty` : ""}`;
    const shared = this.shared ??= sharedFolder(photos);
    const rows = this.#listed().map(([number, skipped]) => {
      const mark = MARKS[drafts.includes(number) ? "draft" : statuses[number]];
      return [number, `${mark} ${photos[number].slice(shared)}`, this.#ranked?.reasons[number] ?? "", skipped];
    });
    fill("photos", rows, () =>
      rows.flatMap(([value, text, why, skipped]) => [
        ...(skipped ? [make("option", { disabled: true, value: "" }, `… ${plural(skipped, "more photo")}`)] : []),
        make("option", { value, title: `${photos[value]} ${why}`.trim() }, why ? `${text}: ${why}` : text),
      ]),
    );
    $("photos").value = this.current;
    const [list, option] = [$("photos"), $("photos").selectedOptions[0]];
    if (option && this.scrolledTo !== this.current) list.scrollTop = (option.index * list.scrollHeight) / list.length - list.clientHeight / 2;
    this.scrolledTo = this.current;
  }

  // The photos around the open one, and others at even steps, each with the count left out before it.
  #listed() {
    const { order } = this;
    const [here, step] = [Math.max(0, order.indexOf(this.current)), Math.max(AROUND, Math.ceil(order.length / 200))];
    const places = [...order.keys()].filter((place) => Math.abs(place - here) < AROUND || place % step === 0 || place === order.length - 1);
    return places.map((place, i) => [order[place], place - (places[i - 1] ?? -1) - 1]);
  }
}

// The length of the folders' path that all these sorted names begin with.
function sharedFolder(names) {
  let length = 0;
  while (length < names[0].length && names[0][length] === names.at(-1)[length]) length++;
  return names[0].lastIndexOf("/", length - 1) + 1;
}
