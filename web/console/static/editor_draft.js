// Keeps the draft in this browser with the text that it began from, and deploys it only over that text.
import { api, busy, difference, editor, page, source } from "./editor.js";
import { ask, call, element as make, tell } from "./requests.js";

const key = `draft:${editor.dataset.flow}:${editor.dataset.member}`;
const conflict = document.getElementById("conflict");
const note = document.getElementById("draft-note");
let base = { etag: editor.dataset.etag, text: source.defaultValue };
let unsaved = false;

function keep() {
  note.hidden = source.value === base.text;
  try {
    if (note.hidden) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify({ text: source.value, base }));
    unsaved = false;
  } catch {
    unsaved = !note.hidden;
  }
  note.firstChild.textContent = unsaved ? "This browser has no room to keep the draft." : "This draft is not deployed. It is kept in this browser.";
}

function leave() {
  localStorage.removeItem(key);
  unsaved = false;
  location.reload();
}

// Says what has happened to the flow since the draft began. Gives false if nothing has.
async function showConflict() {
  const live = await call("GET", api).catch((error) => {
    if (error.status !== 404) throw error;
    return { etag: "", source: "" };
  });
  if (live.etag === base.etag) return false;
  const said = !live.etag ? "This flow was removed after you began." : base.etag ? `This flow was changed after you began, and is at version ${live.version}.` : "A flow with this name already exists.";
  const theirs = live.source.replaceAll("\r\n", "\n");
  const onclick = () => {
    base = { etag: live.etag, text: theirs };
    conflict.hidden = true;
    keep();
    source.focus();
  };
  const keepBoth = async () => {
    const draft = source.value;
    const { merged } = await call("POST", `${page}/difference`, JSON.stringify({ before: base.text, after: theirs, draft }));
    if (draft !== source.value) return;
    if (merged === null) return tell("You both changed the same or neighbouring lines. Copy what you want of theirs into the draft.", true);
    source.value = merged;
    onclick();
    source.dispatchEvent(new Event("input", { bubbles: true }));
  };
  conflict.replaceChildren(
    make("p", {}, make("strong", {}, said), " Your draft is kept, and was not deployed."),
    live.etag ? await difference(base.etag ? base.text : "", live.source) : "",
    make("p", { className: "dim" }, "If you go on with your draft as it is, Deploy replaces what is live."),
    live.etag && base.etag ? make("button", { type: "button", onclick: () => busy(conflict, keepBoth) }, "Keep both changes") : "",
    " ",
    make("button", { type: "button", onclick }, "Go on with my draft"),
  );
  conflict.hidden = false;
  conflict.scrollIntoView({ block: "nearest" });
  return true;
}

async function deploy() {
  const file = document.querySelector("#write-file:checked");
  const text = source.value;
  try {
    const query = file ? `?write_file=${encodeURIComponent(file.value)}` : "";
    await call("PUT", api + query, text, base.etag ? { "If-Match": base.etag } : { "If-None-Match": "*" });
  } catch (error) {
    if (error.status !== 412) throw error;
    if (!(await showConflict())) tell(`${error.message}. Reload to see how; your draft is kept.`, true);
    return;
  }
  base = { etag: (await call("GET", api).then((live) => live.source.replaceAll("\r\n", "\n") === text && live.etag, () => "")) || base.etag, text };
  keep(); // what was typed meanwhile is the next draft
  location.assign(page);
}

editor.addEventListener("submit", (event) => {
  event.preventDefault();
  busy(editor, deploy);
});
document.getElementById("discard-draft").addEventListener("click", async ({ target }) => {
  if (await ask(target.dataset.question, "Discard")) leave();
});
source.addEventListener("input", keep);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

const kept = JSON.parse(localStorage.getItem(key));
if (kept) {
  if (kept.text !== base.text) base = kept.base;
  source.value = kept.text;
  source.dispatchEvent(new Event("input", { bubbles: true }));
  if (base.etag !== editor.dataset.etag) busy(conflict, showConflict);
}
