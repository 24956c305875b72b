// Line numbers, colours and problems, drawn behind the textarea. Only the lines in view are drawn.
import { source } from "./editor.js";
import { element as make } from "./requests.js";

const ROW = 20;
const PADDING = 6;
const LONGEST_COLOURED = 1000;
const TOKENS = new RegExp(
  [
    /(?<comment>(?<!\S)#.*)/,
    /(?<expression>\{\{.*?\}\})/,
    /(?<key>(?<=(?:^|[-{,])\s*)(?:[\w.$][\w.$-]*|"[^"]*")(?=:(?:\s|$)))/,
    /(?<quoted>(?<!\w)(?:"(?:[^"\\]|\\.)*"|'[^']*'))/,
    /(?<literal>(?<=[-:,[] *)(?<![\w.]-?)(?:-?\d[\d.]*[a-z]{0,2}|true|false|null)(?= *(?:$|[,\]}#])))/,
  ].map((part) => part.source).join("|"),
  "g",
);
const colours = document.getElementById("colours");

function coloured(text, pattern = TOKENS) {
  const nodes = [];
  let end = 0;
  for (const token of text.length > LONGEST_COLOURED ? [] : text.matchAll(pattern)) {
    const kind = Object.keys(token.groups).find((name) => token.groups[name]);
    const inside = kind === "quoted" ? coloured(token[0], /(?<expression>\{\{.*?\}\})/g) : [token[0]];
    nodes.push(text.slice(end, token.index), make("span", { className: kind }, ...inside));
    end = token.index + token[0].length;
  }
  return [...nodes, text.slice(end)];
}

function problemsByLine() {
  const found = new Map();
  for (const problem of document.querySelectorAll("#problems [data-severity]")) {
    const line = Number(problem.querySelector("[data-line]").dataset.line);
    if (found.get(line)?.dataset.severity !== "error") found.set(line, problem);
  }
  return found;
}

function draw() {
  const first = Math.max(0, Math.floor((source.scrollTop - PADDING) / ROW));
  const problems = problemsByLine();
  const rows = source.value.split("\n", first + Math.ceil(source.clientHeight / ROW) + 2).slice(first).map((line, index) => {
    const number = first + index + 1;
    const row = make("div", {}, make("span", { className: "number" }, number), make("span", { className: "text" }, ...coloured(line)));
    const problem = problems.get(number);
    if (problem) {
      row.dataset.severity = problem.dataset.severity;
      row.append(make("span", { className: "said" }, problem.textContent.replace(/^Line \d+: /, "")));
    }
    return row;
  });
  colours.style.setProperty("--down", `${PADDING + first * ROW - source.scrollTop}px`);
  colours.style.setProperty("--across", `${-source.scrollLeft}px`);
  colours.replaceChildren(...rows);
}

for (const event of ["input", "scroll", "checked"]) source.addEventListener(event, draw);
new ResizeObserver(draw).observe(source);
