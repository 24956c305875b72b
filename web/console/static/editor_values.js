// Under a field with data-expression: the values that exist at its step (data-path), and what it would give.
import { page, source } from "./editor.js";
import { call, element as make } from "./requests.js";

const PAUSE_MS = 250;
const panels = new WeakMap();
let waiting;

function insert(field, path) {
  const before = field.value.slice(0, field.selectionStart);
  const open = before.lastIndexOf("{{") > before.lastIndexOf("}}");
  const bare = open || field.dataset.expression === "condition";
  const closed = /^(?:(?!\{\{).)*\}\}/s.test(field.value.slice(field.selectionEnd));
  const begun = before.match(/[\w.]*$/)[0]; // the start of the name, if it was typed
  const start = field.selectionStart - (bare && path.startsWith(begun) ? begun.length : 0);
  field.setRangeText(bare ? path + (open && !closed ? " }}" : "") : `{{ ${path} }}`, start, field.selectionEnd, "end");
  field.focus();
  for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind, { bubbles: true }));
}

// It stays when the focus leaves, or the button below would move from under the pointer.
function panelOf(field) {
  if (panels.get(field)?.isConnected) return panels.get(field);
  const choice = make("select", { ariaLabel: "Values at this step" }, new Option("Choose a value…", ""));
  for (const kind of ["input", "change"]) choice.addEventListener(kind, (event) => event.stopPropagation());
  // Arrow keys change a closed select, so choosing alone inserts nothing.
  const onclick = () => (choice.value ? insert(field, choice.value) : choice.focus());
  const panel = make("div", { className: "offered" }, choice, make("button", { type: "button", onclick }, "Insert"), make("output", {}, "\u00a0"));
  (field.closest("label") ?? field).after(panel);
  panels.set(field, panel);
  return panel;
}

async function offer(field) {
  if (!field.isConnected) return;
  const [choice, , output] = panelOf(field).children;
  const text = field.value;
  const condition = field.dataset.expression === "condition";
  const asked = { source: source.value, path: JSON.parse(field.dataset.path || "[]"), expression: condition || text.includes("{{") ? text : "", condition };
  const { values, run, gives, error } = await call("POST", `${page}/values`, JSON.stringify(asked)).catch((failure) => ({ error: failure.message }));
  if (text !== field.value) return;
  const chosen = choice.value;
  if (values) choice.replaceChildren(choice.firstChild, ...values.map(({ path, sample }) => new Option(sample ? `${path} = ${sample}` : path, path)));
  choice.selectedIndex = Math.max(0, [...choice.options].findIndex((option) => option.value === chosen));
  output.className = error && run ? "error" : "dim";
  output.textContent = gives || error ? `${run ? "On a recent run" : "With no sample"}: ${gives ?? error}` : "\u00a0";
}

document.addEventListener("focusin", ({ target }) => target.matches("[data-expression]") && offer(target));
document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-expression]")) return;
  clearTimeout(waiting);
  waiting = setTimeout(offer, PAUSE_MS, target);
});
