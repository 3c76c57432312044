// The header and the side panel, as the page's state has them.

import { $, make, show } from "./dom.js";

function line(tag, colour, name, value, properties = {}) {
  const swatch = make("i");
  swatch.style.background = colour;
  const parts = [swatch, make("span", {}, name), make("small", {}, String(value))];
  return make(tag, { className: "line", ...properties }, ...parts);
}

function counted(shapes) {
  const counts = new Map();
  for (const { name } of shapes) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}

function status({ editor, folder, photo, isEditable }) {
  if (!isEditable) return "";
  if (editor.isDirty) return "Not saved yet";
  const isEmpty = folder.objects && !editor.objects.length;
  const saved = isEmpty ? "Saved as empty" : "Saved";
  return { d: saved, t: "Still to do", n: "No label file: counts as empty" }[folder.statuses[photo.number]];
}

function results(page) {
  const { photo, model, editor, isEditable, folder } = page;
  if (!photo?.classes) return [];
  if (photo.classes.length) {
    const accepts = isEditable && folder.classes && model.names_class;
    const lines = photo.classes.map(([name, number]) => {
      const value = model.unit === "value" ? String(Number(number.toPrecision(4))) : `${(100 * number).toFixed(1)}%`;
      const properties = accepts ? { onclick: () => page.choose(name) } : {};
      return line(accepts ? "button" : "div", page.colourOf(name), name, value, properties);
    });
    return photo.unknown ? [make("b", {}, "Unknown: unlike all the training photos."), ...lines] : lines;
  }
  const counts = [...counted(isEditable ? editor.proposals : page.found)];
  const lines = counts.map(([name, count]) => line("div", page.colourOf(name), name, count));
  return lines.length ? lines : [make("small", {}, isEditable ? "No open proposals." : "Nothing found.")];
}

export function refreshPanel(page) {
  const { folder, model, photo, editor, pointer, isEditable, isAnnotating } = page;
  const findsObjects = model?.finds_objects;
  const unsettled = isAnnotating ? folder.statuses.split("n").length - 1 : 0;
  show({
    folder: folder.photos,
    annotate: folder.photos,
    recognise: folder.has_model,
    hint: !photo,
    unsettled,
    choice: isAnnotating && folder.may_choose,
    tools: isEditable,
    drawing: folder.objects,
    polygon: folder.outlines,
    model: folder.has_model,
    "threshold-row": findsObjects,
    accepting: isEditable && findsObjects && folder.objects,
    "explain-row": model?.explains && photo,
    downloads: !isAnnotating && photo?.classes,
    "upload-row": !isAnnotating,
  });
  const pressed = { annotate: isAnnotating, recognise: !isAnnotating };
  for (const tool of ["box", "polygon"]) pressed[tool] = pointer.tool === tool;
  for (const [id, is] of Object.entries(pressed)) $(id).ariaPressed = is;
  const enabled = {
    undo: editor.past.length,
    redo: editor.future.length,
    save: editor.isDirty,
    delete: editor.selected,
    accept: editor.proposals.includes(editor.selected),
    "accept-all": editor.proposals.length,
  };
  for (const [id, is] of Object.entries(enabled)) $(id).disabled = !is;

  $("title").textContent = photo ? `${photo.name} (${photo.size.join(" × ")})` : "";
  $("status").textContent = status(page);
  $("format").value = folder.format;
  $("unsettled-text").textContent = `Photos with no label file (${unsettled}) train as having no objects.`;
  if (model) $("model-title").textContent = isEditable ? "The model proposes" : "The model finds";
  $("threshold-value").textContent = editor.threshold.toFixed(2);
  $("results").replaceChildren(...results(page));

  const counts = counted(editor.objects);
  const current = folder.classes ? editor.now.label : (editor.selected?.name ?? page.className);
  const button = (name, place) => {
    const value = [counts.get(name), place < 9 && `key ${place + 1}`].filter(Boolean).join(" · ");
    const properties = { ariaPressed: name === current, onclick: () => page.choose(name) };
    return line("button", page.colourOf(name), name, value, properties);
  };
  $("classes").replaceChildren(...(isEditable ? page.names.map(button) : []));
}
