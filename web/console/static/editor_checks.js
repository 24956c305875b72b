// What can be asked of a draft before Deploy: Try, Rehearse and Changes.
import { api, busy, difference, page, rendered, source } from "./editor.js";
import { call, element as make } from "./requests.js";

const findings = document.getElementById("findings");
const dialog = document.getElementById("try-dialog");
const tried = document.getElementById("tried");
const form = dialog.querySelector("form");

// Findings are about one text, so they go when it changes.
function finds(id, title, find) {
  const button = document.getElementById(id);
  button?.addEventListener("click", () =>
    busy(button, async () => {
      const text = source.value;
      const nodes = await find(text);
      if (text !== source.value) return;
      findings.replaceChildren(make("h2", {}, title), ...nodes);
      findings.scrollIntoView({ block: "nearest" });
    }),
  );
}

finds("compare", "Changes from what is live", async (text) => [await difference((await call("GET", api)).source, text)]);

finds("rehearse", "Rehearsal on recorded runs", async (text) => {
  const report = await call("POST", `${api}/rehearse`, text);
  const total = report.runs.length;
  if (!total) report.notes.unshift("There is no recorded run to rehearse.");
  else if (report.unreached.length) report.notes.unshift(`No run reached the steps on these lines: ${report.unreached.map((step) => step.line).join(", ")}.`);
  const found = ({ count, message, run, varies, doubtful }) =>
    make("p", {}, `In ${count} of ${total}, ${message}${varies ? " (the values vary)" : ""}${doubtful ? " (after a changed request, so doubtful)" : ""}. `, make("a", { href: `/runs/${run}` }, "See a run"));
  return [
    total ? make("p", {}, make("strong", {}, `${report.same} same, ${report.different} different, ${report.unknown} unknown`)) : "",
    ...report.groups.map(found),
    ...report.notes.map((note) => make("p", { className: "dim" }, note)),
  ];
});

document.getElementById("try").addEventListener("click", ({ target }) =>
  busy(target, async () => {
    form.elements.input.value ||= (await call("POST", `${page}/values`, JSON.stringify({ source: source.value }))).input;
    dialog.showModal();
  }),
);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { input, replies, failing } = form.elements;
  const asked = { source: source.value, input: input.value, replies: replies.value, failing: Boolean(failing.value) };
  busy(form, async () => {
    tried.replaceChildren(make("p", { className: "dim" }, "Trying…"));
    const failed = (error) => make("div", {}, make("p", { className: "error" }, `It could not be tried: ${error.message}`));
    const result = await rendered(`${page}/try`, JSON.stringify(asked)).catch(failed);
    tried.replaceChildren(...(asked.source === source.value ? result.childNodes : []));
  });
});

source.addEventListener("input", () => [findings, tried].forEach((place) => place.replaceChildren()));
