// The YAML editor: the daemon validates and draws the text as it is typed.
import { send } from "./requests.js";

const PAUSE_MS = 300;
const editor = document.getElementById("editor");
const source = document.getElementById("source");
let waiting;

async function preview() {
  const text = source.value;
  const reply = await send("POST", editor.dataset.preview, text);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (text !== source.value || !reply.ok) return;
  for (const id of ["problems", "drawing"]) {
    if (page.getElementById(id)) document.getElementById(id).replaceChildren(...page.getElementById(id).childNodes);
  }
}

export function goToLine(number) {
  if (!source) return;
  const lines = source.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((length, line) => length + line.length + 1, 0);
  source.focus();
  source.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  source.scrollTop = (source.scrollHeight * (number - 4)) / lines.length;
}

export function setOnFailure(choice) {
  const line = `on_failure: ${choice}`;
  const text = source.value;
  source.value = /^on_failure:.*$/m.test(text) ? text.replace(/^on_failure:.*$/m, line) : text.replace(/^steps:/m, `${line}\n$&`);
  if (!source.value.includes(line)) source.value = `${line}\n${text}`;
  editor.requestSubmit();
}

source?.addEventListener("input", () => {
  document.getElementById("drawing").dataset.held = ""; // it now shows the draft, not what is deployed
  clearTimeout(waiting);
  waiting = setTimeout(preview, PAUSE_MS);
});
if (document.querySelector("[data-draw-now]")) preview();
