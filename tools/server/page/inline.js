// Markdown within a block, in one pass: a closing mark wraps what has come since its opening mark.
import { node } from "./tree.js";

const MAX_OPEN_MARKS = 16;
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`+)/,
    /(?<emphasis>\*+|_+|~~+)/,
    /(?<bracket>!?\[)/,
    /\]\((?<target>(?:[^\s()]|\([^\s()]*\))*)(?: "[^"\n]*")?\)/,
    /(?<address>https?:\/\/[^\s<>()[\]*`"]*(?:\([^\s()]*\)|[^\s<>()[\]*`"'.,:;!?_~]))/,
  ].map((part) => part.source).join("|"),
  "g",
);

const link = (children, href) => node("a", children, { href, target: "_blank", rel: "noreferrer" });

export function parseInline(text) {
  const trees = [];
  const open = [];
  const codeEnds = pairTicks(text);
  const findOpen = (kind) => open.findLastIndex((mark) => mark.kind === kind);

  function addOpen(kind, spelling) {
    if (open.length === MAX_OPEN_MARKS) open.shift();
    open.push({ kind, index: trees.length });
    trees.push(spelling);
  }

  /** Takes an opening mark back, with all that follows it. */
  function close(depth) {
    const [{ index }] = open.splice(depth);
    const inside = joinTexts(trees.splice(index + 1));
    return [trees.pop(), inside];
  }

  function addEmphasis(run, before = " ", after = " ") {
    const kind = run[0];
    const outside = kind === "_" ? /[^\p{L}\p{N}]/u : /[^]/; // snake_case is no emphasis.
    const canClose = /\S/.test(before) && outside.test(after);
    const canOpen = /\S/.test(after) && outside.test(before);
    while (canClose && run && findOpen(kind) >= 0) {
      const [opening, inside] = close(findOpen(kind));
      const size = Math.min(opening.length, run.length, 2);
      if (opening.length > size) addOpen(kind, opening.slice(size));
      trees.push(node(kind === "~" ? "del" : size === 2 ? "strong" : "em", inside));
      run = run.slice(size);
    }
    if (canOpen && run && run.length <= 3) addOpen(kind, run);
    else trees.push(run);
  }

  let position = (TOKEN.lastIndex = 0);
  for (let match; (match = TOKEN.exec(text)); TOKEN.lastIndex = position) {
    const { escaped, ticks, emphasis, bracket, target, address } = match.groups;
    trees.push(text.slice(position, match.index));
    position = TOKEN.lastIndex;
    if (ticks && codeEnds.has(match.index)) {
      const end = codeEnds.get(match.index);
      trees.push(node("code", [text.slice(position, end)]));
      position = end + ticks.length;
    } else if (emphasis) {
      addEmphasis(emphasis, text[match.index - 1], text[position]);
    } else if (bracket) {
      addOpen("[", bracket);
    } else if (/^(https?:\/\/|mailto:)/i.test(target ?? "") && findOpen("[") >= 0) {
      const [, label] = close(findOpen("[")); // An image too: to fetch it would tell its host.
      trees.push(link(label.length ? label : [target], target));
    } else {
      trees.push(address && findOpen("[") < 0 ? link([address], address) : (escaped ?? match[0]));
    }
  }
  trees.push(text.slice(position));
  return joinTexts(trees);
}

/** For each run of backticks, where the next one of its length starts. */
function pairTicks(text) {
  const ends = new Map();
  const latest = new Map();
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    if (latest.has(run)) ends.set(latest.get(run), index);
    latest.set(run, index);
  }
  return ends;
}

function joinTexts(trees) {
  const joined = [];
  for (const tree of trees) {
    const continuesText = typeof tree === "string" && typeof joined.at(-1) === "string";
    if (continuesText) joined.push(joined.pop() + tree);
    else if (tree) joined.push(tree);
  }
  return joined;
}
