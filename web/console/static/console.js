// Buttons and forms say what they do in data- attributes:
//   data-api, data-method (POST), data-body (JSON)   the request; {field} in the path is a form's field
//   data-raw="field"   send that field's text as it is, so that long integers stay exact
//   data-confirm       ask first        data-done   say this afterwards        data-then   go there afterwards
//   data-visit         go to the address in that part of the reply
//   data-reset         empty the form afterwards, so that Enter cannot repeat it
//   data-open          show that dialog, with its fields set from data-fill (JSON)
//   data-match         the tag of what the person saw, or "" if they saw that there was none; a dialog takes its opener's
//   data-names         the field that names the thing; with another name in it, the thing must be new
//   data-on-change     if the tag is stale: "ask" whether to replace, or "merge" the other change into the form
//   data-fresh         this dialog is emptied each time that it opens
// In data-confirm, {name} is a form's field. In data-done and data-then, {name} is that part of the reply. A form's field may have data-type: number or list.
import { ask, call, exchange, fill, tell } from "./requests.js";
import { misaimed } from "./aim.js";
import { changeAll } from "./bulk.js";
import { merge, saved } from "./drafts.js";
import "./filters.js";
import { refresh, show } from "./live.js";
import { goToLine, setOnFailure } from "./editor.js";

function fieldsOf(form) {
  const fields = {};
  for (const field of form.querySelectorAll("[name]")) {
    if (field.dataset.type === "list") {
      fields[field.name] ??= [];
      if (field.checked) fields[field.name].push(field.value);
    } else if (field.type === "checkbox") fields[field.name] = field.checked;
    else if (field.dataset.type === "number") fields[field.name] = field.value === "" ? null : Number(field.value);
    else fields[field.name] = field.value;
  }
  return fields;
}

async function agreesToRepeat(path, body) {
  const { again } = await call("POST", path, JSON.stringify({ ...JSON.parse(body), dry_run: true }));
  const names = [...new Set(again.map((step) => step.id ?? step.kind))].join(", ");
  const repeated = names ? `These finished steps happen again: ${names}. ` : "No finished step happens again. ";
  return ask(`${repeated}Calls from here on get new idempotency keys.`, "Retry from here");
}

async function offerRetry(path, body, blocked, etag) {
  const runs = blocked.length === 1 ? "1 run" : `${blocked.length} runs`;
  if (await ask(`Saved. This entry was blocking ${runs}.`, `Retry ${runs}`, "Not now")) {
    tell(`${(await call("PUT", `${path}?retry=true`, body, asSeen(etag))).retried} retried.`);
  }
}

function asSeen(tag) {
  if (tag === undefined) return {};
  return tag ? { "If-Match": tag } : { "If-None-Match": "*" };
}

function tagOf(source) {
  const naming = source.elements?.[source.dataset.names];
  return naming && naming.value !== naming.defaultValue ? "" : source.closest("[data-match]")?.dataset.match;
}

async function submit(source, path, body, tag) {
  try {
    return await exchange(source.dataset.method ?? "POST", path, body, asSeen(tag));
  } catch (error) {
    if (error.code !== "changed") throw error;
    const { onChange } = source.dataset;
    if (onChange === "ask") {
      const question = `${error.message[0].toUpperCase()}${error.message.slice(1)}. Save yours in its place?`;
      return (await ask(question, "Replace it")) ? submit(source, path, body, error.etag ?? "") : null;
    }
    if (onChange === "merge") await merge(source);
    else {
      source.closest("dialog")?.close();
      tell(error.message, true);
    }
    await refresh();
    return null;
  }
}

// As the server's `in_path`: a browser resolves the name `..` even when it is escaped.
const inPath = (name) => encodeURIComponent(/^\.\.?$/.test(name) ? `\x1e${name}` : name);

async function act(source, button, doubt) {
  const data = source.dataset;
  const fields = source instanceof HTMLFormElement ? fieldsOf(source) : {};
  const path = fill(data.api, fields, inPath);
  let body = data.raw ? fields[data.raw] : (data.body ?? JSON.stringify(fields));
  if (data.wrap) body = `{"${data.wrap}": ${fields.json ? body : JSON.stringify(body)}}`;
  if (source.ariaBusy) return;
  source.ariaBusy = "true"; // a double click must not run it twice
  try {
    const tag = tagOf(source);
    const question = data.confirm && source instanceof HTMLFormElement ? fill(data.confirm, fields) : (data.confirm ?? doubt);
    if (question && !(await ask(question, button.textContent))) return;
    if ("rehearse" in data && !(await agreesToRepeat(path, body))) return;
    const answer = await submit(source, path, body, tag);
    if (!answer) return;
    const { content: reply, etag } = answer;
    if ("keep" in data) saved(source, fields, etag);
    if (data.visit) return location.assign(reply[data.visit]);
    if (data.then) return location.assign(fill(data.then, reply, encodeURIComponent));
    const dialog = source.closest("dialog");
    dialog?.close();
    dialog?.querySelector("form")?.reset();
    if ("reset" in data) source.reset();
    if (data.done) tell(fill(data.done, reply));
    if (reply.blocked?.length) await offerRetry(path, body, reply.blocked, etag);
    await refresh();
  } catch (error) {
    tell(error.message, true);
  } finally {
    source.ariaBusy = null;
  }
}

function open(dialog, opener) {
  if ("fresh" in dialog.dataset) dialog.querySelector("form").reset();
  if ("match" in opener) dialog.dataset.match = opener.match;
  for (const [name, value] of Object.entries(JSON.parse(opener.fill ?? "{}"))) dialog.querySelector("form").elements[name].value = value;
  dialog.showModal();
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("button, a, [data-line]");
  if (!target) return;
  const data = target.dataset;
  if (data.open) open(document.getElementById(data.open), data);
  else if ("close" in data) target.closest("dialog").close();
  else if (data.api) act(target, target, misaimed(target, event));
  else if (data.bulk) changeAll(target);
  else if (data.line) goToLine(Number(data.line));
  else if ("soft" in data && !(event.ctrlKey || event.metaKey || event.shiftKey)) show(target.href);
  else return;
  event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.api) act(form, event.submitter ?? form.querySelector("button"));
  else if ("onFailure" in form.dataset) setOnFailure(form.elements.on_failure.value);
  else return;
  event.preventDefault();
});

const theme = document.getElementById("theme");
theme.value = document.documentElement.dataset.theme;
theme.addEventListener("change", () => localStorage.setItem("theme", (document.documentElement.dataset.theme = theme.value)));
