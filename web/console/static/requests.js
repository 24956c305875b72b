// Calls the API, and talks to the person. Text only ever goes in through textContent.
const csrf = document.querySelector("meta[name=csrf]").content;
const toast = document.getElementById("toast");
let hiding;

export function send(method, path, body, headers = {}) {
  return fetch(path, { method, body, headers: { "X-CSRF-Token": csrf, "Content-Type": "application/json", ...headers } });
}

export async function call(method, path, body, headers) {
  return (await exchange(method, path, body, headers)).content;
}

// As `call`, with the tag of what the request left behind.
export async function exchange(method, path, body, headers) {
  const reply = await send(method, path, body, headers).catch(() => {
    throw new Error("The daemon did not answer, so this may or may not have happened.");
  });
  const content = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(content.error.message), { status: reply.status, code: content.error.code, etag: content.error.etag });
  return { content, etag: reply.headers.get("ETag") };
}

export function fill(pattern, values, escape = String) {
  return pattern.replace(/\{(\w+)\}/g, (_, name) => escape(values[name]));
}

export function tell(text, isError = false) {
  (document.querySelector("dialog[open]") ?? document.body).append(toast); // or it would lie behind the dialog
  Object.assign(toast, { textContent: text, className: isError ? "bad" : "", hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => (toast.hidden = true), isError ? 10000 : 4000);
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function ask(question, yes, no = "Go back") {
  const buttons = [element("button", { value: "no" }, no), element("button", { value: "yes", className: "primary" }, yes)];
  const form = element("form", { method: "dialog" }, element("p", {}, question), element("div", { className: "actions" }, ...buttons));
  const dialog = element("dialog", { ariaLabel: yes }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((answer) =>
    dialog.addEventListener("close", () => {
      answer(dialog.returnValue === "yes");
      dialog.remove();
    }),
  );
}
