// The conversation, and the controls around it.
import { Answer } from "./answer.js";
import { fetchModelName, streamChat } from "./api.js";
import { copyCode } from "./clipboard.js";
import { scrollToEnd } from "./scroll.js";

const byId = (id) => document.getElementById(id);
const [log, message, system, key, keyForm, problem] =
  ["log", "message", "system", "key", "key-form", "problem"].map(byId);
const touchScreen = matchMedia("(hover: none) and (pointer: coarse)");

let turns = [];
let running = null;

async function send() {
  const text = message.value;
  if (running || !text.trim()) return;
  const question = Object.assign(document.createElement("article"), {
    className: "question", ariaLabel: "You", dir: "auto", textContent: text,
  });
  const answer = new Answer();
  const turn = { role: "user", content: text };
  const instructions = system.value.trim() ? [{ role: "system", content: system.value }] : [];
  log.append(question, answer.element);
  problem.textContent = "";
  setMessage("");
  setRunning(new AbortController());
  scrollToEnd();

  const { signal } = running;
  let interruption;
  try {
    const chunks = streamChat([...instructions, ...turns, turn], key.value, signal);
    for await (const chunk of chunks) answer.add(chunk);
  } catch (error) {
    interruption = signal.aborted ? "Stopped" : "Interrupted";
    if (!signal.aborted) report(error);
  }
  answer.finish(interruption);
  setRunning(null);
  if (!question.isConnected) return; // A new chat has begun.
  if (interruption && answer.isEmpty) {
    question.remove();
    answer.element.remove();
    setMessage(message.value ? `${text}\n${message.value}` : text);
  } else {
    turns.push(turn, { role: "assistant", content: answer.content });
  }
}

function setRunning(controller) {
  running = controller;
  const [shown, hidden] = (running ? ["stop", "send"] : ["send", "stop"]).map(byId);
  if (document.activeElement === hidden && !touchScreen.matches) message.focus();
  shown.hidden = false;
  hidden.hidden = true;
}

function setMessage(text) {
  message.value = text;
  fitMessage();
}

function fitMessage() {
  message.style.height = "auto";
  message.style.height = `${message.scrollHeight}px`;
}

function report(error) {
  const needsKey = error.code === "invalid_api_key";
  problem.textContent = needsKey && key.value ? "That API key is wrong." : error.message;
  if (!needsKey) return;
  keyForm.hidden = false;
  key.focus();
  key.select();
}

async function connect() {
  try {
    byId("model").textContent = await fetchModelName(key.value);
    problem.textContent = "";
    if (!keyForm.hidden) message.focus();
    keyForm.hidden = true;
  } catch (error) {
    report(error);
  }
}

/** Keeps a field's text over a reload, for as long as the tab is open. */
function remember(field) {
  try {
    field.value = sessionStorage.getItem(field.id) ?? "";
    field.addEventListener("input", () => sessionStorage.setItem(field.id, field.value));
  } catch {
    // The browser forbids storage, and the page works without.
  }
}

function showSystem(isShown) {
  system.hidden = !isShown;
  byId("show-system").setAttribute("aria-expanded", isShown);
}

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

// Safari ends a composition before its last key, which only the code 229 gives away.
const isComposing = (event) => event.isComposing || event.keyCode === 229;

message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
  // A phone has no Shift+Enter, so there Enter adds the line.
  if (touchScreen.matches && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  send();
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !isComposing(event)) running?.abort();
});
message.addEventListener("input", fitMessage);
log.addEventListener("click", ({ target }) => target.matches(".copy") && copyCode(target));
byId("stop").addEventListener("click", () => running?.abort());
byId("show-system").addEventListener("click", () => {
  showSystem(system.hidden);
  system.focus();
});
byId("new-chat").addEventListener("click", () => {
  running?.abort();
  turns = [];
  log.replaceChildren();
  if (keyForm.hidden) problem.textContent = "";
  message.focus();
});
onSubmit(byId("composer"), send);
onSubmit(keyForm, connect);

[system, key].forEach(remember);
showSystem(system.value !== "");
connect();
