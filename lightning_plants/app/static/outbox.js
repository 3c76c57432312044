// Edits and saves on their way to the server, in order. Each is kept in the browser's storage until
// the server has it, so that neither a closed tab nor a stopped server loses it.

import * as api from "./api.js";
import { ask, say } from "./dom.js";

export class Outbox {
  letters = []; // {slot, path, body}
  isStuck = false; // whether the server could not be reached
  #sending = null;
  #count = 0;

  constructor(page) {
    this.page = page;
    this.prefix = `unsent ${page.state.root} `;
    const slots = Object.keys(localStorage).filter((slot) => slot.startsWith(this.prefix));
    // What an earlier page left. The server passes over what it has, and undo takes back the rest.
    for (const slot of slots.sort()) {
      const { path, body } = JSON.parse(localStorage.getItem(slot));
      this.letters.push({ slot, path, body: { ...body, parent: null } });
    }
  }

  // Whether a closed tab would lose something.
  get isAtRisk() {
    return this.letters.some(({ isKept }) => isKept === false);
  }

  // Those of the photos that letters are about.
  get keys() {
    return this.letters.map(({ body }) => body.key);
  }

  add(path, body) {
    const letter = { slot: `${this.prefix}${Date.now()} ${String(this.#count++).padStart(9)}`, path, body };
    try {
      localStorage.setItem(letter.slot, JSON.stringify({ path, body }));
    } catch {
      letter.isKept = false; // the storage is full
    }
    this.letters.push(letter);
  }

  // Resolves once all are delivered.
  async flush() {
    while (this.letters.length) await (this.#sending ??= this.#deliver(this.letters[0]).finally(() => (this.#sending = null)));
  }

  #drop(isDropped) {
    for (const { slot } of this.letters.filter(isDropped)) localStorage.removeItem(slot);
    this.letters = this.letters.filter((letter) => !isDropped(letter));
  }

  async #deliver(letter) {
    const { path, body } = letter;
    const isIt = (other) => other === letter;
    this.isStuck = false;
    try {
      // A connection to a server that has restarted fails once. Sending a letter twice is harmless.
      const { state } = await api.post(path, body).catch((error) => (error.status ? Promise.reject(error) : api.post(path, body)));
      this.#drop(isIt);
      return this.page.update(state);
    } catch (error) {
      if (error.status === 409) return this.#resolve(letter, error.message);
      this.isStuck = error.status !== 400;
      if (this.isStuck) throw error;
      this.#drop(path === "edit" ? (other) => other.body.key === body.key : isIt);
      if (path === "edit") await this.page.reopen(body.key);
      throw error;
    }
  }

  async #resolve(letter, question) {
    const { path, body } = letter;
    const answer = await ask(question, { mine: "Keep mine", theirs: "Load those, and drop my edits" });
    if (answer === "mine") return Object.assign(body, path === "edit" ? { parent: null } : { overwrites: true });
    if (!answer) {
      if (path === "save") this.#drop((other) => other === letter);
      throw new Error(`${question} Yours are not saved yet.`);
    }
    this.#drop((other) => other.body.key === body.key);
    if (path === "save") this.page.update((await api.post("take_from_disk", { key: body.key })).state);
    await this.page.reopen(body.key);
    say(null);
  }
}
