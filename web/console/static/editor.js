// The YAML editor: the daemon checks the text as it is typed. The editor_*.js modules add the rest.
import { call, element as make, send, tell } from "./requests.js";

const PAUSE_MS = 300;
const AGAIN_MS = 3000;
export const editor = document.getElementById("editor");
export const source = document.getElementById("source");
export const page = `/flows/${editor?.dataset.flow}`;
export const api = `/api${page}`;
let waiting;
let chosenAt; // the flow's etag when On failure was changed, since a live refresh brings a newer one

// A double click must not do it twice.
export async function busy(control, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    tell(error.message, true);
  } finally {
    control.ariaBusy = null;
  }
}

// The nodes of a part that the daemon renders.
export async function rendered(path, body) {
  const reply = await send("POST", path, body).catch(() => {
    throw new Error("the daemon did not answer");
  });
  if (reply.ok) return new DOMParser().parseFromString(await reply.text(), "text/html").body;
  const refusal = await reply.json().catch(() => null);
  throw new Error(reply.status === 401 ? "you are signed out" : (refusal?.error?.message ?? `the answer was ${reply.status}`));
}

export async function difference(before, after) {
  const { lines } = await call("POST", `${page}/difference`, JSON.stringify({ before, after }));
  const kinds = { "+": "added", "-": "removed", "@": "dim" };
  if (!lines.length) return make("p", { className: "dim" }, "The texts are the same.");
  return make("pre", { className: "diff", tabIndex: 0 }, ...lines.map((line) => make("span", { className: kinds[line[0]] ?? "" }, line)));
}

function report(...nodes) {
  document.getElementById("problems").replaceChildren(...nodes);
  source.dispatchEvent(new Event("checked"));
}

async function check() {
  const text = source.value;
  try {
    const { firstElementChild: problems } = await rendered(`${page}/preview`, text);
    if (text === source.value) report(...problems.childNodes);
  } catch (error) {
    if (text !== source.value) return;
    report(make("p", { className: "error" }, `The text could not be checked: ${error.message}.`));
    checkIn(AGAIN_MS);
  }
}

function checkIn(delay) {
  clearTimeout(waiting);
  waiting = setTimeout(check, delay);
}

export function goToLine(number) {
  if (!source) return;
  const lines = source.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((length, line) => length + line.length + 1, 0);
  source.focus();
  source.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  source.scrollTop = parseFloat(getComputedStyle(source).lineHeight) * (number - 4);
}

// It changes the live text, never the draft.
export function setOnFailure(choice) {
  const form = document.querySelector("[data-on-failure]");
  busy(form, async () => {
    const changed = await call("GET", `${page}/on-failure?choice=${choice}`);
    const etag = chosenAt ?? form.dataset.etag;
    chosenAt = undefined; // after a refusal the person has been told
    await call("PUT", api, changed.source, { "If-Match": etag });
    location.reload();
  });
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-on-failure]")) chosenAt ??= target.form.dataset.etag;
});
source?.addEventListener("go-to-line", (event) => goToLine(Number(event.detail)));
if (source && !source.readOnly) {
  source.addEventListener("input", () => {
    document.querySelector("#problems .fine")?.replaceWith(make("p", { className: "dim" }, "Checking…"));
    checkIn(PAUSE_MS);
  });
  check();
}
