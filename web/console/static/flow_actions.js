// Run, Restore and Remove. Each sends the etag of the flow that its button was drawn for.
import { busy } from "./editor.js";
import { refresh } from "./live.js";
import { ask, call, element as make } from "./requests.js";

const PATTERNS = { integer: "-?(0|[1-9][0-9]*)", number: "-?(0|[1-9][0-9]*)([.][0-9]+)?([eE][+\\-]?[0-9]+)?" };
const dialog = document.getElementById("run-dialog");
const form = dialog.querySelector("form");
const fields = document.getElementById("run-fields");
const api = form.dataset.flow;
let shown = { fields: "[]" };

const seen = ({ etag }) => (etag ? { "If-Match": etag } : {});

function fieldFor({ name, type, required, description, choices, default: usual }) {
  const options = choices?.map((choice) => new Option(choice[0] === '"' ? JSON.parse(choice) : choice, choice));
  const control = options ? make("select", {}, new Option(""), ...options) : make("input", { placeholder: type === "json" ? "JSON" : "" });
  if (!options && PATTERNS[type]) Object.assign(control, { pattern: PATTERNS[type], title: type === "integer" ? "A whole number" : "A number" });
  Object.assign(control, { required, value: usual });
  Object.assign(control.dataset, { key: name, quoted: !options && type === "string" ? "yes" : "" });
  return make("label", {}, required ? name : `${name} (optional)`, control, description && make("small", {}, description));
}

// The JSON is put together as text, so that a long integer stays exact.
function spell() {
  const filled = [...fields.querySelectorAll("[data-key]")].filter((control) => control.value !== "");
  const pairs = filled.map(({ dataset, value }) => `${JSON.stringify(dataset.key)}: ${dataset.quoted ? JSON.stringify(value) : value}`);
  form.elements.input.value = `{${pairs.join(", ")}}`;
}

function describe(button, keepInput) {
  const changed = button.dataset.fields !== shown.fields;
  shown = { ...button.dataset };
  document.getElementById("run-version").textContent = `This runs version ${shown.version}, which is live. A draft is not run.`;
  if (keepInput) return changed && fields.replaceChildren();
  if (!changed && (fields.children.length || shown.fields === "[]")) return;
  fields.replaceChildren(...JSON.parse(shown.fields).map(fieldFor));
  spell();
}

fields.addEventListener("input", spell);
form.elements.input.addEventListener("input", () => fields.replaceChildren()); // they no longer say what is sent
form.addEventListener("submit", (event) => {
  event.preventDefault();
  busy(form, async () => {
    try {
      location.assign(`/runs/${(await call("POST", `${api}/runs`, form.elements.input.value, seen(shown))).run}`);
    } catch (error) {
      if (error.status === 412) {
        await refresh();
        const button = document.querySelector("button[data-run]");
        if (button) describe(button, true);
      }
      throw error;
    }
  });
});

async function change(button, method, path, body, then) {
  const saw = { ...button.dataset };
  if (!(await ask(saw.question, button.textContent))) return;
  await call(method, path, body, seen(saw));
  then();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-run], button[data-remove], button[data-restore]");
  if (!button) return;
  if ("run" in button.dataset) {
    describe(button);
    dialog.showModal();
  } else if ("remove" in button.dataset) busy(button, () => change(button, "DELETE", api, undefined, () => location.assign("/")));
  else busy(button, () => change(button, "POST", `${api}/rollback`, `{"to": ${button.dataset.restore}}`, () => location.reload()));
});
