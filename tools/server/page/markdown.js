// Markdown's blocks. A reader takes the lines and a start, and gives a tree and where it ends.
import { parseInline } from "./inline.js";
import { node, patch } from "./tree.js";

const MAX_DEPTH = 12; // Each level reads its lines again.
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) /;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) /;

const isBlank = (line) => !/\S/.test(line);
const indentOf = (line) => line.search(/[^ ]|$/);
const dedent = (line, most) => line.slice(Math.min(indentOf(line), most));
const isRule = (line) => /^(-{3,}|\*{3,}|_{3,})$/.test(line.replaceAll(" ", ""));
const cellsOf = (line) =>
  line.trim().replace(/^\||\|$/g, "").replaceAll("\\|", "\n").split("|")
    .map((cell) => cell.trim().replaceAll("\n", "|"));
const isTableRule = (line) =>
  line.includes("|") && cellsOf(line).every((cell) => /^:?-+:?$/.test(cell));

function endOf(lines, from, belongs) {
  while (from < lines.length && belongs(lines[from], from)) from++;
  return from;
}

function readerAt(lines, at, depth) {
  const [line, next = ""] = [lines[at], lines[at + 1]];
  if (FENCE.test(line)) return readCode;
  if (HEADING.test(line)) return readHeading;
  if (isRule(line)) return () => [node("hr"), at + 1];
  if (depth < MAX_DEPTH && QUOTE.test(line)) return readQuote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return readList;
  return line.includes("|") && isTableRule(next) ? readTable : readParagraph;
}

function readParagraph(lines, start, depth) {
  const continues = (line, at) => !isBlank(line) && readerAt(lines, at, depth) === readParagraph;
  const end = endOf(lines, start + 1, continues);
  return [node("p", parseInline(lines.slice(start, end).join("\n").trim())), end];
}

function readHeading(lines, start) {
  const [mark, hashes] = HEADING.exec(lines[start]);
  const level = Math.min(hashes.length + 1, 6); // The page has the h1.
  return [node(`h${level}`, parseInline(lines[start].slice(mark.length))), start + 1];
}

function readCode(lines, start) {
  const [, indent, fence, language] = FENCE.exec(lines[start]);
  const closes = (line) => line.startsWith(fence) && /^(`+|~+)$/.test(line);
  const end = endOf(lines, start + 1, (line) => !closes(line.trim()));
  const code = lines.slice(start + 1, end).map((line) => dedent(line, indent.length)).join("\n");
  const copy = node("button", [], { class: "copy", "aria-label": "Copy the code" });
  return [node("figure", [node("figcaption", [language, copy]), node("pre", [code])]), end + 1];
}

function readQuote(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  const inside = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [node("blockquote", parseBlocks(inside, depth + 1)), end];
}

function readList(lines, start, depth) {
  const [, , number] = ITEM.exec(lines[start]);
  const items = [];
  let at = start;
  while (at < lines.length && readerAt(lines, at, depth) === readList) {
    const [mark, indent, ownNumber] = ITEM.exec(lines[at]);
    if (Boolean(ownNumber) !== Boolean(number)) break;
    // Models indent by two even under "1. ".
    const isInside = (line) => isBlank(line) || indentOf(line) >= indent.length + 2;
    const end = endOf(lines, at + 1, isInside);
    const rest = lines.slice(at + 1, end).map((line) => dedent(line, mark.length));
    items.push(node("li", parseBlocks([lines[at].slice(mark.length), ...rest], depth + 1)));
    at = end;
  }
  return [number ? node("ol", items, { start: number }) : node("ul", items), at];
}

function readTable(lines, start) {
  const end = endOf(lines, start + 2, (line) => line.includes("|"));
  const sides = cellsOf(lines[start + 1]).map((cell) =>
    !cell.endsWith(":") ? "" : cell.startsWith(":") ? "center" : "right");
  const cell = (tag, text, column) => node(tag, parseInline(text), { class: sides[column] ?? "" });
  const row = (tag, line) => node("tr", cellsOf(line).map((text, i) => cell(tag, text, i)));
  const body = lines.slice(start + 2, end).map((line) => row("td", line));
  return [node("table", [row("th", lines[start]), ...body]), end];
}

function parseBlocks(lines, depth) {
  const blocks = [];
  for (let start = 0; (start = endOf(lines, start, isBlank)) < lines.length; ) {
    const [tree, end] = readerAt(lines, start, depth)(lines, start, depth);
    blocks.push({ ...tree, start });
    start = end;
  }
  return blocks;
}

/** Shows a growing text. Blocks that can change no more are not read again. */
export class MarkdownView {
  #element;
  #lastSettled = null;
  #unsettled = "";

  constructor(element) {
    this.#element = element;
  }

  append(text) {
    const lines = (this.#unsettled + text.replaceAll("\r", "")).split("\n");
    const blocks = parseBlocks(lines, 0);
    const first = () =>
      (this.#lastSettled ? this.#lastSettled.nextSibling : this.#element.firstChild);
    patch(this.#element, blocks, first());
    // It takes two whole lines to be sure that a block starts, since a table shows in its second.
    const settled = Math.max(blocks.findLastIndex(({ start }) => start + 2 < lines.length), 0);
    for (let i = 0; i < settled; i++) this.#lastSettled = first();
    this.#unsettled = lines.slice(blocks[settled]?.start).join("\n");
  }
}
