// Keeps what is typed in a form[data-keep] until it is saved: over a reload, a link, a sign-out or another member's change.
import { givenValue, isEdited, setGiven, setValue, valueOf } from "./fields.js";
import { tell } from "./requests.js";

const member = document.querySelector("meta[name=member]").content;
const placeOf = (form) => JSON.stringify(["typed", member, location.pathname, form.id, form.dataset.keep]);
const nameOf = (field) => (field.dataset.type === "list" ? `${field.name} ${field.value}` : field.name);
const fieldsIn = (form) => new Map([...form.querySelectorAll("[name]")].map((field) => [nameOf(field), field]));

function keep(form) {
  const edited = [...fieldsIn(form)].filter(([, field]) => isEdited(field));
  const values = edited.map(([name, field]) => [name, valueOf(field)]);
  if (values.length) sessionStorage.setItem(placeOf(form), JSON.stringify({ values, match: form.dataset.match }));
  else sessionStorage.removeItem(placeOf(form));
}

function restore(form) {
  const draft = JSON.parse(sessionStorage.getItem(placeOf(form)));
  if (!draft) return;
  const fields = fieldsIn(form);
  for (const [name, value] of draft.values) if (fields.has(name)) setValue(fields.get(name), value);
  form.dataset.match = draft.match; // the draft was made from that version, whatever has been saved since
  tell("What you typed is back. It is not saved yet.");
}

// `sent` is what was saved, which is not what the form holds if the person has typed on.
export function saved(form, sent, etag) {
  for (const field of fieldsIn(form).values()) {
    const [now, value] = [valueOf(field), sent[field.name]];
    setGiven(field, Array.isArray(value) ? value.includes(field.value) : (value ?? ""));
    setValue(field, now);
  }
  form.dataset.match = etag;
  keep(form);
}

// Takes in another member's change. Fields that this person has edited stay as they are.
export async function merge(form) {
  const reply = await fetch(location.href, { headers: { Accept: "text/html" } });
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById(form.id);
  if (!fresh) throw new Error("This has changed since you saw it, so nothing was saved. Reload the page.");
  const [ours, theirs] = [fieldsIn(form), fieldsIn(fresh)];
  const changes = [];
  for (const [name, field] of theirs) {
    const [own, value] = [ours.get(name), givenValue(field)];
    const shown = value === true ? "on" : value === false ? "off" : value;
    if (value !== (own ? givenValue(own) : false)) changes.push(`${field.closest("label").textContent.trim()}: ${shown}`);
    if (own && isEdited(own)) setValue(field, valueOf(own));
  }
  form.replaceChildren(...fresh.childNodes);
  form.querySelector("button").focus();
  form.dataset.match = fresh.dataset.match;
  keep(form);
  const what = changes.length ? ` (${changes.join("; ")})` : "";
  tell(`Not saved: someone else changed this${what}. The form now has your edits on top of theirs. Check it and save again.`, true);
}

document.addEventListener("input", ({ target }) => target.form?.matches("[data-keep]") && keep(target.form));
for (const form of document.querySelectorAll("form[data-keep]")) restore(form);
