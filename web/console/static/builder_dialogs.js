// The palette and the form.
function show(content) {
  const dialog = Object.assign(document.createElement("dialog"), { className: "builder-dialog" });
  dialog.setAttribute("aria-labelledby", "builder-title");
  dialog.append(content);
  document.body.append(dialog);
  dialog.showModal();
  const closed = new Promise((done) =>
    dialog.addEventListener("close", () => {
      const toast = dialog.querySelector("#toast");
      if (toast) document.body.append(toast);
      dialog.remove();
      done(dialog.returnValue);
    }),
  );
  return [dialog, closed];
}

// Gives the kind that was chosen, or "".
export function choose(template) {
  const [dialog, closed] = show(template.content.cloneNode(true));
  const [search, list] = [dialog.querySelector("input"), dialog.querySelector(".palette")];
  const kinds = [...list.children];
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    const rank = (kind) => (kind.value === wanted ? 0 : kind.value.startsWith(wanted) ? 1 : 2);
    const fits = (kind) => wanted.split(/\s+/).every((word) => kind.textContent.toLowerCase().includes(word));
    list.replaceChildren(...kinds.filter(fits).sort((one, other) => rank(one) - rank(other)));
    dialog.querySelector("[role=status]").hidden = list.children.length > 0;
  });
  list.addEventListener("click", ({ target }) => target.closest("button") && dialog.close(target.closest("button").value));
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    list.firstElementChild?.click();
  });
  dialog.addEventListener("keydown", (event) => {
    const stops = [search, ...list.children];
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    stops[stops.indexOf(event.target) + by]?.focus();
  });
  return closed;
}

// `save` gets the fields that were changed. Gives the value of the button that closed the form.
export function fillIn(html, save) {
  const [dialog, closed] = show(Object.assign(document.createElement("template"), { innerHTML: html }).content);
  const [form, problem] = [dialog.querySelector("form"), dialog.querySelector("[role=alert]")];
  const before = new Map([...form.querySelectorAll("[data-key]")].map((field) => [field, field.value]));
  async function finish(next) {
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    const changed = [...before.keys()].filter((field) => field.value !== before.get(field));
    try {
      if (changed.length) await save(Object.fromEntries(changed.map((field) => [field.dataset.key, field.value])));
      dialog.close(next);
    } catch (error) {
      Object.assign(problem, { textContent: error.message, hidden: false });
    } finally {
      form.ariaBusy = null;
    }
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    finish("");
  });
  for (const button of form.querySelectorAll(".actions [value]")) button.addEventListener("click", () => finish(button.value));
  // On the window, so that a list of offered values can take the Enter first.
  const onKey = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.defaultPrevented || !before.has(event.target)) return;
    if (event.target.matches("select") || ((event.target.placeholder || event.target.value.includes("\n")) && !(event.ctrlKey || event.metaKey))) return;
    event.preventDefault();
    finish("");
  };
  addEventListener("keydown", onKey);
  return closed.finally(() => removeEventListener("keydown", onKey));
}
