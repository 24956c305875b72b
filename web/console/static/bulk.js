// Changes a whole list: the question with its count, the progress, and what became of the runs.
// The list's region says in data-seen what it shows, and since when. Nothing newer is touched.
// A button that takes a part of the list has that filter in data-body.
import { refresh } from "./live.js";
import { ask, call, element, tell } from "./requests.js";

const LOOK_EVERY_MS = 500;
const UNFINISHED = ["queued", "running", "waiting", "paused"];
const DONE = { retry: "retried", cancel: "cancelled", replay: "replayed", discard: "discarded" };
const WORDS = { failed: "failed again", dropped: "dropped again", paused: "paused for credit" };
const member = document.querySelector("meta[name=member]").content;
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
let busy = false;
let latest = 0;

function report(parts, bad = false, ...more) {
  const banner = document.getElementById("outcome");
  const text = element("p", {}, ...parts);
  if (banner.textContent !== text.textContent || more.length) banner.replaceChildren(text, ...more);
  banner.classList.toggle("bad", bad);
  banner.hidden = false;
}

// What a cluster's answer says of the hosts that gave no part.
function lacking({ unreachable, refused = {} }) {
  const silent = unreachable ? ` No answer from ${unreachable.join(", ")}: what is kept there is left out.` : "";
  return silent + Object.entries(refused).map(([host, why]) => ` The host ${host} refused: ${why}.`).join("");
}

async function withProgress(action, total, request) {
  let over = false;
  const show = (value) => report([`${value.toLocaleString()} of ${total.toLocaleString()} ${DONE[action]}…`], false, element("progress", { max: total, value }));
  async function watch() {
    for (await pause(LOOK_EVERY_MS); !over; await pause(LOOK_EVERY_MS)) {
      const status = await call("GET", "/api/status").catch(() => null); // the request itself reports a failure
      const job = status?.bulk.findLast((one) => one.by === member && one.action === action);
      if (job && !over) show(Math.max(0, total - job.total + job.done)); // a host that has done its part no longer lists it
    }
  }
  show(0);
  watch();
  return await request.finally(() => (over = true));
}

async function follow(address, summary, mine) {
  for (let wait = LOOK_EVERY_MS; ; wait = Math.min(wait * 1.5, 5000)) {
    const outcome = await call("GET", address).catch((error) => ({ error }));
    if (mine !== latest) return;
    if (outcome.error) return report([`${summary} What became of them is not known: ${outcome.error.message}`], true);
    const { statuses, paused } = outcome;
    const fates = Object.entries(statuses).map(([status, count]) => `${count.toLocaleString()} ${WORDS[status] ?? status}`);
    const flows = paused.flatMap((name) => [" ", element("a", { href: `/flows/${encodeURIComponent(name)}` }, name), " is still paused."]);
    report([summary, fates.length ? ` Of these, ${fates.join(", ")}.` : "", ...flows], Boolean(statuses.failed || statuses.dropped || paused.length));
    if (!UNFINISHED.some((status) => statuses[status])) return;
    await pause(wait);
  }
}

async function change(button) {
  const { bulk: path, noun, which, warning } = button.dataset;
  const action = path.split("/").pop();
  const narrowed = JSON.parse(button.dataset.body ?? "{}");
  const seen = { ...JSON.parse(button.closest("[data-seen]").dataset.seen), ...narrowed, ...(action === "cancel" && { all: true }) };
  const counted = await call("POST", path, JSON.stringify({ ...seen, count: true }));
  const { count } = counted;
  if (!count) return tell(`There is no ${noun} ${which}.${lacking(counted)}`);
  const verb = action[0].toUpperCase() + action.slice(1);
  const things = `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
  if (!(await ask(`${verb} ${things} ${which}? ${warning} Any that come later are left alone.${lacking(counted)}`, `${verb} ${things}`))) return;
  const mine = ++latest;
  const goesOn = action === "retry" || action === "replay";
  try {
    const reply = await withProgress(action, count, call("POST", path, JSON.stringify({ ...seen, at_most: count, follow: goesOn })));
    const [done, skipped] = [reply[DONE[action]], reply.skipped ?? 0];
    const others = count - done - skipped;
    const summary = [
      `${done.toLocaleString()} ${DONE[action]}.`,
      skipped ? ` ${skipped.toLocaleString()} could not be.` : "",
      lacking(reply) || (others > 0 ? ` ${others.toLocaleString()} had moved on meanwhile.` : ""),
    ].join("");
    report([summary], Boolean(lacking(reply)));
    if (goesOn) follow(reply.outcome, summary, mine);
  } catch (error) {
    report([error.message], true);
  }
}

export async function changeAll(button) {
  if (busy) return;
  busy = true;
  await change(button).catch((error) => tell(error.message, true));
  busy = false;
  await refresh();
}
