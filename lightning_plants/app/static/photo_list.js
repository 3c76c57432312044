// The folder's photos, in the chosen order, with what is done.

import * as api from "./api.js";
import { $, make, say } from "./dom.js";

const MARKS = { d: "✓", t: "○", n: "–" };
const AROUND = 150; // photos listed on each side of the open one: thousands would slow the page

export class PhotoList {
  current = null;

  constructor(page) {
    this.page = page;
    this.order = page.folder.photos.map((_, number) => number);
    $("photos").onchange = ({ target }) => page.open(Number(target.value));
    $("order").onchange = () => this.#reorder(true).catch((error) => say(error.message));
  }

  neighbour(step) {
    return this.order[this.order.indexOf(this.current) + step];
  }

  async #reorder(isChosen) {
    const by = $("order").value;
    const { statuses } = this.page.folder;
    clearTimeout(this.asking);
    $("order").blur();
    $("ranking").textContent = "";
    if (by === "all" || by === "unlabelled") {
      this.order = [...statuses].flatMap((status, n) => (by === "all" || status !== "d" ? [n] : []));
    } else {
      const { order, of } = await api.get(`order?by=${by}`);
      if (by !== $("order").value) return;
      // The photos up to the open one keep their places, so that Previous leads back.
      if (isChosen) this.first = this.current;
      const isBusy = this.current !== this.first || (!isChosen && this.page.editor.past.length > 0);
      const seen = isBusy ? this.order.slice(0, this.order.indexOf(this.current) + 1) : [];
      this.order = [...new Set([...seen, ...order])];
      if (order.length < of) {
        $("ranking").textContent = `The model has looked at ${order.length} of ${of}.`;
        this.asking = setTimeout(() => this.#reorder(false), 1000);
      }
      isChosen = !isBusy && this.order[0] !== this.current; // until then, follow the ranking's top
    }
    if (isChosen && this.order.length) await this.page.open((this.first = this.order[0]));
    this.refresh();
  }

  refresh() {
    const { photos, statuses } = this.page.folder;
    const done = statuses.replaceAll("t", "").length;
    Object.assign($("progress"), { max: photos.length, value: done });
    $("progress-text").textContent = `${done} of ${photos.length} photos are labelled`;
    const place = Math.max(0, this.order.indexOf(this.current));
    const near = this.order.slice(Math.max(0, place - AROUND), place + AROUND);
    const listed = new Set([this.order[0], ...near, ...this.#milestones(), this.order.at(-1)]);
    const option = (number) => {
      const label = `${MARKS[statuses[number]]} ${photos[number].split("/").at(-1)}`;
      return make("option", { value: number, title: photos[number] }, label);
    };
    $("photos").replaceChildren(...this.order.filter((number) => listed.has(number)).map(option));
    $("photos").value = this.current;
    $("photos").selectedOptions[0]?.scrollIntoView({ block: "nearest" });
  }

  // Photos at even steps, by which any part of a long list can be reached.
  #milestones() {
    return this.order.filter((_, place) => place % Math.max(AROUND, Math.ceil(this.order.length / 200)) === 0);
  }
}
