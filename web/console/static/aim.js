// A click counts only for what it was aimed at, although a live list moves under the pointer.
const ROWS = "[data-live] :is(tr, li)";
const TOUCH_MS = 1500;
let pointer = null;
let slidIn = null; // the row that came under a pointer at rest
const movedAt = new Map();

// Rows that lead to the same address differ in data-kind.
const keyOf = (row) => (row?.querySelector("a") ? `${row.dataset.kind} ${row.querySelector("a").getAttribute("href")}` : null);
const rowAtPointer = () => pointer && keyOf(document.elementFromPoint(...pointer)?.closest(ROWS));
const places = () => new Map([...document.querySelectorAll(ROWS)].map((row) => [keyOf(row), row.getBoundingClientRect().top]));

export function watchingRows(change) {
  const [aimedAt, before] = [rowAtPointer(), places()];
  change();
  const [under, now] = [rowAtPointer(), performance.now()];
  if (under !== aimedAt) slidIn = aimedAt && under;
  for (const [key, at] of movedAt) if (now - at > TOUCH_MS) movedAt.delete(key);
  for (const [key, top] of places()) if (before.get(key) !== top) movedAt.set(key, now);
}

// The question to ask first, if this button's row may not be the one that was meant.
export function misaimed(button, click) {
  const row = button.closest(ROWS);
  const key = keyOf(row);
  if (!key || !click.detail) return null; // the keyboard's focus follows its row
  const doubtful = click.pointerType === "touch" ? performance.now() - movedAt.get(key) < TOUCH_MS : key === slidIn;
  return doubtful ? `The list has just moved. ${button.textContent.trim()} ${row.querySelector("a").textContent.trim()}?` : null;
}

document.addEventListener("pointermove", (event) => {
  pointer = [event.clientX, event.clientY];
  if (slidIn && rowAtPointer() !== slidIn) slidIn = null;
});

// The second click of a double click would fall on whatever the first has put there: another row, or a question's Yes.
let firstActed = false;
document.addEventListener(
  "click",
  (event) => {
    if (event.detail <= 1) firstActed = Boolean(event.target.closest("[data-api], [data-bulk], [data-open], [data-question], dialog") && event.target.closest("button"));
    else if (firstActed) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  },
  { capture: true },
);
