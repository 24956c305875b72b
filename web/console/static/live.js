// Keeps each [data-live] region as the server would render it now, while the page is in view.
import { watchingRows } from "./aim.js";
import { copyValue, isEdited } from "./fields.js";

const EVERY_MS = 2000;
const FOCUSABLE = "a, button, input, select, textarea, [tabindex]";
const FIELDS = "input, select, textarea";
const regions = [...document.querySelectorAll("[data-live]")];
const rendered = new Map(regions.map((region) => [region, region.innerHTML]));
let latest = 0;

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const today = moment.toDateString() === new Date().toDateString();
    time.textContent = moment.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium" });
    time.title = time.dateTime;
  }
}

function inUse(region) {
  const selection = getSelection();
  const typing = region.contains(document.activeElement) && document.activeElement.matches(FIELDS);
  return typing || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

function purpose(control) {
  const { api, method, open, fill, body, bulk } = control.dataset;
  const choice = control.matches("[type=checkbox], [type=radio]") && control.value;
  const form = control.form?.dataset.api;
  return [control.tagName, control.name, control.getAttribute("href"), api, method, open, fill, body, bulk, choice, form].join(" ");
}

// Rows move, so going by position would put the next Enter on another row's button.
function refocus(region, old) {
  const controls = [...region.querySelectorAll(FOCUSABLE)];
  const twin = (control) => control && controls.find((other) => purpose(other) === purpose(control));
  region.tabIndex = -1;
  (twin(old) ?? twin(old.closest("tr")?.querySelector("a")) ?? region).focus({ preventScroll: true });
}

function keepEdits(edited, region) {
  const fields = [...region.querySelectorAll(FIELDS)];
  for (const old of edited) {
    const twin = fields.find((field) => purpose(field) === purpose(old));
    if (twin) copyValue(old, twin);
  }
}

function replace(region, fresh) {
  const edited = [...region.querySelectorAll(FIELDS)].filter(isEdited);
  const focused = document.activeElement;
  const hadFocus = focused !== region && region.contains(focused);
  rendered.set(region, fresh.innerHTML);
  region.className = fresh.className;
  region.replaceChildren(...fresh.childNodes);
  localise(region);
  keepEdits(edited, region);
  if (hadFocus) refocus(region, focused);
}

export async function refresh(unasked = false) {
  const mine = ++latest;
  const reply = await fetch(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  const text = await reply?.text().catch(() => null);
  document.getElementById("offline").hidden = Boolean(text) && reply.status < 500;
  if (reply?.redirected) return location.reload();
  if (!text || mine !== latest) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  if (reply.ok) document.title = page.title;
  watchingRows(() => {
    for (const region of regions) {
      const fresh = page.getElementById(region.id);
      if (!fresh || "held" in region.dataset || (unasked && inUse(region))) continue;
      if (fresh.dataset.seen) region.dataset.seen = fresh.dataset.seen;
      if (fresh.innerHTML !== rendered.get(region)) replace(region, fresh);
    }
  });
}

export async function show(address) {
  history.replaceState(null, "", address);
  await refresh();
  document.getElementById(location.hash.slice(1))?.scrollIntoView({ block: "nearest" });
}

async function keepFresh() {
  if (!document.hidden) await refresh(true);
  setTimeout(keepFresh, EVERY_MS);
}

localise(document);
if (document.getElementById("stop-button")) setTimeout(keepFresh, EVERY_MS);
