// The builder: each gesture on the diagram asks the daemon to edit the draft, which is the text in #source.
import { call, element as make, tell } from "./requests.js";
import { choose, fillIn } from "./builder_dialogs.js";
import { dragging } from "./builder_drag.js";

const PAUSE_MS = 250;
const HINT = "Click a step to edit it. Drag ↕ to move it.";
const MOST_UNDONE = 200;
const source = document.getElementById("source");
const drawing = document.getElementById("drawing");
const route = `${location.pathname}/build`;
const [past, future] = [[], []];
let known, drawn, carried, waiting, busy;

const history = (does, textContent) => make("button", { type: "button", textContent, onclick: does });
const undoButton = history(() => travel(past, future), "Undo");
const redoButton = history(() => travel(future, past), "Redo");
const status = make("span", { role: "status", className: "dim" });
const ask = (request) => call("POST", route, JSON.stringify(request));
const pathOf = (part) => JSON.parse(part.closest("[data-at]").dataset.at);
const find = (name, path) => [...drawing.querySelectorAll(`[data-${name}]`)].find((one) => String(JSON.parse(one.dataset[name])) === String(path));
const faceAt = (path) => find("at", path)?.querySelector(".box");

function paint({ text, html }) {
  const focused = drawing.contains(document.activeElement) && document.activeElement.ariaLabel;
  drawing.innerHTML = html; // rendered and escaped by the daemon
  drawing.inert = false;
  drawn = text;
  carry(null);
  if (focused) ([...drawing.querySelectorAll("button")].find((one) => one.ariaLabel === focused) ?? undoButton).focus();
}

async function redraw() {
  const text = source.value;
  if (text === drawn) return carry(null), (drawing.inert = false);
  try {
    const reply = await ask({ text });
    if (text === source.value) paint(reply);
  } catch (error) {
    if (text !== source.value) return;
    drawing.inert = true;
    status.textContent = `The diagram cannot follow the text: ${error.message}`;
  }
}

function remember(text) {
  past.push(text);
  past.splice(0, past.length - MOST_UNDONE);
  future.length = 0;
}

function write(text) {
  source.value = text;
  known = source.value;
  source.dispatchEvent(new Event("input", { bubbles: true }));
}

function travel(from, to) {
  if (!from.length) return;
  to.push(source.value);
  write(from.pop());
}

// A path means something only in the text that it was drawn from.
async function change(text, request) {
  const reply = await ask({ text, ...request });
  if (text !== source.value) throw new Error("The text changed meanwhile, so nothing was edited. Try again.");
  paint(reply);
  if (reply.text !== text) {
    remember(text);
    write(reply.text);
  }
  return reply.place;
}

async function edit(text, operation, said) {
  const place = await change(text, { edit: operation });
  const next = operation.op === "delete" ? find("to", place) : faceAt(place);
  (next?.checkVisibility() ? next : drawing.querySelector("[data-do=trigger]")).focus();
  status.textContent = said;
  return place;
}

async function openForm(path) {
  const text = drawn;
  const { html } = await ask({ text, form: path });
  const next = await fillIn(html, (typed) => change(text, { form: path, typed }));
  faceAt(path)?.focus();
  if (next === "text") source.dispatchEvent(new CustomEvent("go-to-line", { bubbles: true, detail: Number(faceAt(path).dataset.written) }));
  if (next === "undo") await add("step", { op: "insert", to: JSON.parse(find("at", path).querySelector(":scope > .undoing > ol > :last-child .slot").dataset.to) });
}

async function add(group, operation) {
  const text = drawn;
  const kind = await choose(drawing.querySelector(`[data-palette=${group}]`));
  if (!kind) return;
  const place = await edit(text, { ...operation, kind }, `Added ${kind}.`);
  if (!["try", "parallel", "break", "continue", "webhook"].includes(kind)) await openForm(place);
}

// While a step is carried, each + is a place to put it.
function carry(step, op) {
  drawing.querySelector(".carried")?.classList.remove("carried");
  carried = step && { op, path: pathOf(step), name: step.dataset.name };
  step?.classList.add("carried");
  drawing.classList.toggle("carrying", Boolean(step));
  const verb = op === "move" ? "Move" : "Copy";
  for (const slot of drawing.querySelectorAll(".slot")) {
    slot.ariaLabel = `${step ? `${verb} ${carried.name}` : "Add a step"} ${slot.dataset.where}`;
    slot.disabled = op === "move" && step.contains(slot);
  }
  status.textContent = step ? `${verb} ${carried.name}: choose a place. Escape cancels.` : HINT;
}

function drop(slot) {
  const { op, path, name } = carried;
  return edit(drawn, { op, path, to: JSON.parse(slot.dataset.to) }, `${op === "move" ? "Moved" : "Copied"} ${name}.`);
}

function pickUp(button, op) {
  const step = button.closest(".step");
  if (step.matches(".carried") && carried.op === op) return carry(null);
  carry(step, op);
  step.previousElementSibling.querySelector(".slot").focus();
}

const ACTIONS = {
  open: (button) => openForm(pathOf(button)),
  trigger: () => add("trigger", { op: "add_trigger" }),
  slot: (button) => (carried ? drop(button) : add("step", { op: "insert", to: JSON.parse(button.dataset.to) })),
  move: (button) => pickUp(button, "move"),
  copy: (button) => pickUp(button, "copy"),
  delete: (button) => edit(drawn, { op: "delete", path: pathOf(button) }, `Deleted ${button.closest("[data-at]").dataset.name}.`),
  handler: async (button) => {
    const place = await edit(drawn, { op: "add_handler", path: pathOf(button) }, "Added a check for a failure.");
    await add("step", { op: "insert", to: [...place, "then", 0] });
  },
  branch: (button) => edit(drawn, { op: "add_branch", path: pathOf(button) }, "Added a branch."),
  prune: (button) => edit(drawn, { op: "remove", path: pathOf(button), key: ["parallel", button.dataset.branch] }, "Deleted the branch."),
};

async function act(does, button) {
  if (busy) return;
  busy = true;
  try {
    await ACTIONS[does](button);
  } catch (error) {
    tell(error.message, true);
    await redraw();
  } finally {
    busy = false;
  }
}

function onKey(event) {
  const key = event.key.toLowerCase();
  const inside = drawing.contains(event.target);
  if ((event.ctrlKey || event.metaKey) && (key === "z" || key === "y")) (key === "y" || event.shiftKey ? redoButton : undoButton).click();
  else if (key === "escape") carry(null);
  else if (key === "delete" && event.target.matches(".box")) act("delete", event.target);
  else if (inside && (key === "arrowdown" || key === "arrowup")) {
    const stops = [...drawing.querySelectorAll(carried ? ".slot:enabled" : ".slot, .box, [data-do=trigger]")].filter((one) => one.checkVisibility());
    const side = key === "arrowdown" ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
    stops.filter((one) => event.target.compareDocumentPosition(one) & side).at(key === "arrowdown" ? 0 : -1)?.focus();
  } else return;
  event.preventDefault();
}

function follow() {
  // A burst of typing is one step back.
  if (source.value !== known && (!waiting || !past.length || future.length)) remember(known);
  known = source.value;
  undoButton.ariaDisabled = !past.length;
  redoButton.ariaDisabled = !future.length;
  clearTimeout(waiting);
  waiting = null;
  if (known !== drawn || drawing.inert) waiting = setTimeout(() => ((waiting = null), redraw()), PAUSE_MS);
}

if (source && drawing) {
  const bar = make("div", { className: "builder-bar" });
  bar.append(undoButton, redoButton, status);
  drawing.before(bar);
  drawing.dataset.held = ""; // it shows the draft, not what is deployed
  known = source.value;
  undoButton.ariaDisabled = redoButton.ariaDisabled = true;
  source.addEventListener("input", follow);
  for (const part of [bar, drawing]) part.addEventListener("keydown", onKey);
  drawing.addEventListener("click", ({ target, detail }) => {
    const button = target.closest("[data-do]");
    // The second click of a double one would fall on whatever took the deleted thing's place.
    if (button && !(detail > 1 && ["delete", "prune"].includes(button.dataset.do))) act(button.dataset.do, button);
  });
  dragging(drawing, (step) => carry(step, "move"), (slot) => (slot ? act("slot", slot) : carry(null)));
  redraw();
}
