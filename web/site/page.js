// The form: it gathers the user's text, files and machine, and asks the engine.

import { CAUSE_LINK, answerSection, causePage, notice } from "./answer.js";
import { make, shownSize } from "./elements.js";
import { Cancelled, Engine } from "./engine.js";

const PASTED_NAME = "pasted.txt";
/** A text box takes seconds to lay out more than this, so a longer paste becomes a file. */
const MAX_SHOWN_PASTE = 500_000;
const EXAMPLES = [
  { label: "A new GPU", text: "new-gpu.log" },
  { label: "collect_env", text: "collect_env.txt" },
  { label: "A Windows DLL", text: "windows.log" },
  { label: "A kernel", file: "saxpy.ptx", gpus: ["T4", "A100", "RTX 4090"] },
  { label: "A snapshot", file: "snapshot.json" },
];

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
function byId(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${id}`);
}

const form = byId("question", HTMLFormElement);
const textBox = byId("text", HTMLTextAreaElement);
const chooser = byId("chooser", HTMLInputElement);
const gpuBox = byId("gpu", HTMLInputElement);
const driverBox = byId("driver", HTMLSelectElement);
const working = byId("working", HTMLElement);
const progress = byId("progress", HTMLProgressElement);
const answers = byId("answers", HTMLElement);
const status = byId("status", HTMLElement);
const dialog = byId("cause", HTMLDialogElement);

const engine = new Engine();
const catalogue = new Engine().catalogue();
/** @type {File[]} */
let files = [];
/** @type {string[]} */
let gpus = [];
/** The same text stays the same file, so that nothing is read again for it. */
let pasted = { text: "", file: new File([], PASTED_NAME) };

function inputs() {
  const text = textBox.value;
  if (text !== pasted.text) pasted = { text, file: new File([text], PASTED_NAME) };
  return text.trim() ? [pasted.file, ...files] : files;
}

/** @param {Node[]} nodes @param {string} announcement */
function show(nodes, announcement) {
  working.hidden = true;
  answers.replaceChildren(...nodes);
  status.textContent = announcement;
}

/** @param {string} text @param {string} tone */
function say(text, tone) {
  show([notice(text, tone)], text);
}

/** @param {boolean} movesToAnswer whether the user has nothing more to do in the form */
async function ask(movesToAnswer) {
  showChips();
  const chosen = inputs();
  if (!chosen.length) {
    engine.cancel();
    return movesToAnswer ? say("Paste a log or choose a file first.", "plain") : show([], "");
  }
  const total = chosen.reduce((bytes, file) => bytes + file.size, 0);
  /** @param {number} read */
  const showProgress = (read) => {
    byId("progress-words", HTMLElement).textContent = `Reading: ${shownSize(read)} of ${shownSize(total)}`;
    Object.assign(progress, { max: total || 1, value: read });
  };
  show([], "Reading");
  showProgress(0);
  working.hidden = false;
  if (movesToAnswer) working.scrollIntoView({ block: "nearest" });
  try {
    const found = await engine.answer(chosen, { gpus, driver: driverBox.value || null }, showProgress);
    show(found.map(answerSection), "The answer is below the form");
  } catch (error) {
    if (error instanceof Cancelled) return;
    say(error instanceof Error ? error.message : String(error), "error");
  }
  if (movesToAnswer) {
    answers.querySelector("h2")?.focus({ preventScroll: true });
    answers.scrollIntoView();
  }
}

function showChips() {
  /** @param {string} name @param {() => void} remove @param {HTMLElement} next takes the focus */
  const chip = (name, remove, next) => {
    const button = make("button", { type: "button", ariaLabel: `Remove ${name}` }, "×");
    button.onclick = () => {
      remove();
      next.focus();
      ask(false);
    };
    return make("li", {}, name, button);
  };
  const choose = byId("choose", HTMLElement);
  byId("files", HTMLElement).replaceChildren(
    ...files.map((file, at) =>
      chip(`${file.name} (${shownSize(file.size)})`, () => (files = files.toSpliced(at, 1)), choose),
    ),
  );
  byId("gpus", HTMLElement).replaceChildren(
    ...gpus.map((gpu, at) => chip(gpu, () => (gpus = gpus.toSpliced(at, 1)), gpuBox)),
  );
}

/** A file takes the place of an earlier one of its name. @param {File[]} added */
function addFiles(added) {
  if (!added.length) return;
  files = [...files.filter((old) => added.every(({ name }) => name !== old.name)), ...added];
  takeTypedGpus();
  ask(true);
}

function takeTypedGpus() {
  const typed = gpuBox.value.split(",").map((name) => name.trim());
  gpus = [...new Set([...gpus, ...typed.filter(Boolean)])];
  gpuBox.value = "";
}

function addGpus() {
  takeTypedGpus();
  ask(false);
}

/** @param {(typeof EXAMPLES)[number]} example */
async function tryExample({ text, file, gpus: itsGpus = [] }) {
  const response = await fetch(`examples/${text ?? file}`).catch(() => null);
  if (!response?.ok) return say("The example could not be loaded.", "error");
  const content = await response.text();
  form.reset();
  gpus = itsGpus;
  if (file) files = [new File([content], file)];
  else textBox.value = content;
  ask(true);
}

async function showCause() {
  const { pages } = await catalogue;
  const id = location.hash.slice(CAUSE_LINK.length);
  if (!location.hash.startsWith(CAUSE_LINK) || !Object.hasOwn(pages, id)) return dialog.close();
  dialog.querySelector("article")?.replaceChildren(...causePage(pages[id]));
  dialog.showModal();
}

form.onsubmit = (event) => {
  event.preventDefault();
  takeTypedGpus();
  ask(true);
};
form.onreset = () => {
  [files, gpus, textBox.value] = [[], [], ""];
  ask(false);
};
textBox.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
};
textBox.onpaste = (event) => {
  const text = event.clipboardData?.getData("text") ?? "";
  if (text.length <= MAX_SHOWN_PASTE) return void setTimeout(() => ask(false));
  event.preventDefault();
  addFiles([new File([text], "long-paste.txt")]);
};
byId("choose", HTMLElement).onclick = () => chooser.click();
chooser.onchange = () => {
  addFiles([...(chooser.files ?? [])]);
  chooser.value = "";
};
byId("add-gpu", HTMLElement).onclick = addGpus;
gpuBox.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  addGpus();
};
gpuBox.oninput = (event) => {
  // A pick from the list, which is not typing.
  if (!(event instanceof InputEvent) || event.inputType === "insertReplacementText") addGpus();
};
driverBox.onchange = addGpus;
byId("cancel", HTMLElement).onclick = () => {
  engine.cancel();
  say("Cancelled.", "plain");
  byId("choose", HTMLElement).focus();
};

// A file may be dropped anywhere. Otherwise a near miss would make the browser leave the page.
for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") addFiles([...event.dataTransfer.files]);
  });
}

byId("examples", HTMLElement).append(
  ...EXAMPLES.map((example) =>
    make("button", { type: "button", onclick: () => tryExample(example) }, example.label),
  ),
);
addEventListener("hashchange", showCause);
byId("close-cause", HTMLElement).onclick = () => dialog.close();
dialog.onclose = () => history.replaceState(null, "", location.pathname + location.search);

try {
  const { version, gpus: names, drivers } = await catalogue;
  byId("version", HTMLElement).textContent = version;
  byId("gpu-names", HTMLElement).append(...names.map((value) => make("option", { value })));
  driverBox.append(
    ...drivers.map(({ branch, cuda }) => make("option", { value: `${branch}` }, `${branch} (CUDA ${cuda})`)),
  );
  await showCause();
} catch (error) {
  say(error instanceof Error ? error.message : String(error), "error");
}
