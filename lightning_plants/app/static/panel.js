// The header and the side panel, as the page's state has them.

import { editClass } from "./class_tools.js";
import { $, fill, make, plural, show } from "./dom.js";
import { refreshJobs } from "./jobs.js";
import { OUTLINE_TOOLS } from "./outlining.js";

const TOOLS = ["box", "polygon", "point", "scale", ...OUTLINE_TOOLS];

function line(tag, colour, name, value, properties = {}) {
  const swatch = make("i");
  swatch.style.background = colour;
  const parts = [swatch, make("span", {}, name), make("small", {}, String(value))];
  return make(tag, { className: "line", ...properties }, ...parts);
}

const counted = (shapes) => new Map([...Map.groupBy(shapes, ({ name }) => name)].map(([name, own]) => [name, own.length]));

function status({ editor, state, photo, isEditable, isDraft }) {
  if (!isEditable) return "";
  if (isDraft) return "Not saved yet";
  const saved = state.holds.objects && !editor.objects.length ? "Saved as empty" : "Saved";
  return { d: saved, t: "Still to do", n: "No label file: counts as empty" }[state.statuses[photo.number]];
}

function refreshResults(page) {
  const { photo, editor, isEditable, state, proposer } = page;
  const { model } = proposer;
  const answer = model && photo?.answer;
  const shown = (number) => (model.unit === "value" ? String(Number(number.toPrecision(4))) : `${(100 * number).toFixed(1)}%`);
  const counts = answer ? [...counted(isEditable ? editor.proposals : proposer.found)] : [];
  const ranked = answer ? answer.classes.map(([name, number]) => [name, shown(number)]) : [];
  const accepts = isEditable && state.holds.classes && model?.names_class;
  const act = accepts ? (name) => proposer.acceptClass(name) : isEditable && model?.finds_objects && ((name) => proposer.match(name));
  const rows = [...ranked, ...counts].map(([name, value]) => {
    const own = isEditable && page.matches.get(name);
    return [name, !act || own === name ? name : `${name} → ${own ?? "?"}`, value, page.colourOf(name)];
  });
  const remarks = [
    answer?.unknown && "Unknown: unlike all the training photos.",
    answer && !rows.length && (isEditable ? "No open proposals." : "Nothing found."),
    answer && model.names_class && `It knows only its ${model.class_names.length} classes, and takes any photo for one of them.`,
  ].filter(Boolean);
  fill("results", [rows, remarks, Boolean(act), accepts], () => [
    ...rows.map(([name, text, value, colour]) => line(act ? "button" : "div", colour, text, value, act ? { onclick: () => page.command(() => act(name)) } : {})),
    ...remarks.map((text) => make("p", {}, text)),
  ]);
}

function refreshClasses(page, choose) {
  const { editor, state } = page;
  const counts = counted(editor.objects);
  const current = state.holds.classes ? editor.labels.label : (editor.selected?.name ?? page.className);
  const rows = state.classes.map(([name, slot]) => {
    const value = [counts.get(name), slot < 9 && `key ${slot + 1}`].filter(Boolean).join(" · ");
    return [name, value, name === current, state.colours[slot % state.colours.length]];
  });
  fill("classes", rows, () =>
    rows.map(([name, value, ariaPressed, colour]) => {
      const chooser = line("button", colour, name, value, { ariaPressed, onclick: () => page.command(() => choose(name)) });
      const title = `Rename, merge, remove or review ${name}`;
      return make("div", {}, chooser, make("button", { title, ariaLabel: title, onclick: () => page.command(() => editClass(page, name), true) }, "⋯"));
    }),
  );
}

function modelTitle({ state, proposer, isEditable }) {
  if (proposer.source === "learner") return state.learner_status;
  if (proposer.source === "none") return "";
  return state.model_error ?? (state.model ? (isEditable ? "The model proposes" : "The model finds") : "Loading the model...");
}

function refreshNotices(page) {
  const { state, photo, isAnnotating } = page;
  const unsettled = isAnnotating ? state.statuses.split("n").length - 1 : 0;
  const others = state.drafts.filter((number) => number !== photo?.number && !page.isBusy && !page.outbox.letters.length).length;
  const notes = isAnnotating && state.may_choose ? state.notes : [];
  show({ unsettled, drafts: isAnnotating && others, notes: notes.length, "outline-error": state.outline_error, dispute: photo?.disputes });
  $("unsettled-text").textContent = `Photos with no label file (${unsettled}) train as having no objects.`;
  $("drafts-text").textContent = `Unsaved work is kept for ${plural(others, "other photo")}, marked ✎.`;
  $("notes").textContent = `${notes.join(", ")} is left alone. If a column of it holds the classes, start the app with --data.class_column.`;
  $("outline-error").textContent = state.outline_error;
  $("dispute").textContent = `The model disagrees${photo?.disputes?.boxes.length ? " in the red frames" : ""}: ${photo?.disputes?.why}`;
}

export function refreshPanel(page) {
  const { state, photo, editor, pointer, proposer, uploads, isEditable, isAnnotating } = page;
  const { holds } = state;
  const { model } = proposer;
  const isOutlining = OUTLINE_TOOLS.includes(pointer.tool);
  show({
    folder: state.photos,
    annotate: state.photos,
    recognise: state.has_model,
    hint: !photo,
    choice: isAnnotating && state.may_choose,
    tools: isEditable,
    drawing: holds.objects,
    polygon: holds.outlines,
    point: holds.points,
    "outline-boxes": holds.outlines,
    refining: isOutlining,
    clear: holds.classes,
    model: state.has_model || isEditable,
    source: isEditable,
    "source-model": state.has_model,
    "threshold-row": model?.finds_objects,
    accepting: isEditable && (holds.objects ? model?.finds_objects : model?.names_class),
    "accepting-each": holds.objects,
    "explain-row": model?.explains && photo,
    "explain-key": $("explain").checked,
    downloads: !isAnnotating && photo?.answer,
    "upload-row": !isAnnotating,
    "upload-steps": photo?.number < 0 && uploads.files.length > 1,
    jobs: isAnnotating && (holds.objects || holds.classes || state.model),
    train: holds.objects || holds.classes,
    measuring: holds.outlines,
    "scale-row": holds.objects || state.model?.measures,
    "tabulate-results": state.model,
    "tabulate-traits": state.model?.measures,
    "tabulate-labels": holds.objects,
  });
  const pressed = { annotate: isAnnotating, recognise: !isAnnotating, select: !pointer.tool };
  for (const tool of TOOLS) pressed[tool] = pointer.tool === tool;
  for (const [id, is] of Object.entries(pressed)) $(id).ariaPressed = is;
  const hasOpen = holds.objects ? editor.proposals.length : photo?.answer && !editor.labels.label;
  const enabled = {
    undo: state.can_undo || page.isDraft || pointer.corners.length,
    redo: state.can_redo,
    save: page.isDraft,
    delete: editor.selected,
    clear: editor.labels.label,
    accept: editor.proposals.includes(editor.selected),
    "accept-all": hasOpen,
    "reject-all": hasOpen,
    train: !["running", "stopping"].includes(state.jobs.training?.status),
  };
  for (const [id, is] of Object.entries(enabled)) $(id).disabled = !is;
  for (const option of [...$("order").options].slice(2)) option.hidden = !(state.model?.finds_objects || state.model?.names_class);

  const among = photo?.number < 0 && uploads.files.length > 1 ? `, ${uploads.place + 1} of ${uploads.files.length}` : "";
  $("title").textContent = photo ? `${photo.name}${page.view.size ? ` (${photo.size.join(" × ")})` : ""}${among}` : "";
  $("status").textContent = status(page);
  $("working").textContent = page.working;
  $("file").textContent = photo?.file ? `Saves to ${photo.file}` : "";
  if (!page.isBusy) Object.assign($("format"), { value: state.format });
  if (!page.isBusy) Object.assign($("source"), { value: state.source });
  $("model-title").textContent = modelTitle(page);
  if (photo?.answer && model) Object.assign($("threshold"), { min: Math.floor(model.lowest * 100) / 100, value: editor.threshold });
  $("threshold-value").textContent = Number($("threshold").value).toFixed(2);
  refreshNotices(page);
  refreshResults(page);
  refreshClasses(page, page.choose);
  refreshJobs(page);
}
