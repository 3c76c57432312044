// Photos that are dropped, pasted or chosen, for the model to recognise.

import * as api from "./api.js";

export class Uploads {
  files = [];
  place = 0;

  constructor(page) {
    this.page = page;
  }

  async take(files) {
    if (!files.length) return;
    if (!this.page.state.has_model) throw new Error("There is no model to recognise photos with. Train one first.");
    this.files = files;
    await this.show(0);
  }

  async show(place) {
    const { page } = this;
    const file = this.files[place];
    if (!file) return;
    await page.leave();
    const refused = (cause) => ({ number: -1, fault: `${file.name} cannot be used. ${cause}` });
    const isTooLarge = file.size > page.state.upload_mb * 1e6;
    const about = isTooLarge
      ? refused(`The limit for a photo is ${page.state.upload_mb} MB.`)
      : await api.upload(file).catch((error) => refused(error.message));
    Object.assign(this, { place });
    page.isAnnotating = false;
    page.pointer.use(null);
    await page.open(about.number, { ...about, name: file.name });
    page.proposer.follow();
  }

  // The server holds only the last few uploads, of all tabs.
  retrying(ask) {
    return ask().catch((error) => (error.status === 410 ? api.upload(this.files[this.place]).then(ask) : Promise.reject(error)));
  }
}
