// The open conversation, and what the controls do to it.
import { streamChat } from "./api.js";
import * as composer from "./composer.js";
import { announce, byId, onEscape, onMessage } from "./controls.js";
import {
  addTurn, follow, merge, messagesFor, newConversation, newId, turnsMissingFrom,
} from "./conversation.js";
import { closeList, onDelete, showList } from "./list.js";
import { Log } from "./log.js";
import { chooseModel, refreshModels, requireModel } from "./models.js";
import { apiKey, clearProblem, connectBy, report } from "./problem.js";
import { followEnd, scrollToEnd } from "./scroll.js";
import { readSettings, recallSettings, showSettings } from "./settings.js";
import * as store from "./store.js";

let chat;
let log;
let endAttempt = null;

const stop = () => endAttempt?.("Stopped");

/** Asks for a new turn. If no word of an answer comes, the conversation stays as it was. */
async function ask(parent, question, onEnd) {
  if (endAttempt) return;
  const turn = { id: newId(), parent, question };
  const controller = new AbortController();
  if (byId("log").contains(document.activeElement)) composer.focus();
  const answer = log.showAttempt(turn);
  // It leaves nothing for later, since the page may be closing or opening another chat.
  endAttempt = (interruption) => {
    endAttempt = null;
    controller.abort();
    answer.finish(interruption);
    const isKept = !interruption || !answer.isEmpty;
    if (isKept) {
      addTurn(chat, { ...turn, ...answer.record });
      save();
    }
    composer.showRunning(false);
    followEnd(() => log.show());
    onEnd(isKept);
  };
  clearProblem();
  showStore();
  composer.showRunning(true);
  scrollToEnd();

  const { signal } = controller;
  try {
    const { system, think } = readSettings();
    const messages = messagesFor(chat, system, turn);
    const model = await requireModel();
    signal.throwIfAborted();
    answer.waitFor(model);
    const request = { model, messages, think: think ?? undefined };
    for await (const chunk of streamChat(request, apiKey(), signal)) answer.add(chunk);
    if (!signal.aborted) endAttempt();
  } catch (error) {
    if (signal.aborted) return;
    endAttempt("Interrupted");
    report(error);
    if (error.status === 404) refreshModels().catch(report);
  }
}

function send(text) {
  if (endAttempt) return;
  composer.setText("");
  ask(chat.last, text, (isKept) => isKept || composer.giveBack(text));
}

function flip(id, button) {
  follow(chat, id);
  log.show();
  log.focus(id, button);
  save();
}

function save() {
  Object.assign(chat, readSettings());
  chooseModel(chat.model, true);
  store.save(chat);
  showStore();
}

function saveSettings() {
  const differs = Object.entries(readSettings()).some(([name, value]) => chat[name] !== value);
  if (differs && chat.turns.length) save();
}

function showStore(notice = "") {
  // An answer that a reload cuts off is saved too late to change the address.
  const hash = chat.turns.length || endAttempt ? `#${chat.id}` : "";
  history.replaceState(null, "", location.pathname + location.search + hash);
  showList(chat.id);
  announce(byId("store-notice"), `${notice} ${store.warning()}`.trim());
}

/** Opens the conversation with this id, or else a new one with these settings. */
function open(id, settings) {
  stop();
  const found = id ? store.load(id) : null;
  chat = found && !found.fault ? found : newConversation(settings);
  log = new Log(chat, { ask, flip });
  log.show();
  showSettings(chat);
  clearProblem();
  showStore(found?.fault ? `That chat cannot be opened. ${found.fault}.` : "");
  scrollToEnd();
}

function takeInOtherTab() {
  const stored = store.read(chat.id);
  if (stored && !stored.fault) {
    // Two tabs that write at the same moment do not see each other's turn.
    if (turnsMissingFrom(stored, chat).length) store.save(chat);
    else merge(chat, stored);
    if (!endAttempt) {
      follow(chat, chat.last);
      followEnd(() => log.show());
    }
  }
  const isLost = chat.turns.length && !store.isUnsaved(chat.id) && (!stored || stored.fault);
  showStore(isLost ? "This chat is no longer saved. It will be again if you go on with it." : "");
}

onMessage(composer.field, send);
onEscape(window, stop);
byId("stop").addEventListener("click", stop);
byId("settings").addEventListener("change", saveSettings);
byId("new-chat").addEventListener("click", () => {
  stop();
  if (chat.turns.length) history.pushState(null, "");
  open("", readSettings());
  closeList();
  composer.field.focus();
});
onDelete((id) => {
  if (id === chat.id) open("", readSettings());
  store.remove(id);
  showStore();
});
addEventListener("hashchange", () => open(location.hash.slice(1), readSettings()));
addEventListener("storage", takeInOtherTab);
addEventListener("pagehide", () => {
  stop();
  saveSettings();
});

const settings = recallSettings();
settings.model ||= store.loadAll()[0]?.model ?? "";
open(location.hash.slice(1), settings);
connectBy(refreshModels);
