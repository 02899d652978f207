// Conversations in localStorage. Each has its own key, so that a tab writes only what it changed,
// and damage to one spares the rest.
import { isConversation, merge, newId } from "./conversation.js";

const PREFIX = "lacuna.chat.";
const VERSION = 1; // A release that changes the form raises this, and still reads the older ones.
const FORBIDDEN = "This browser forbids storage, so chats last only until you leave the page.";
const FULL = "The browser's storage is full, so a chat is not saved. Delete others to make room.";

const unsaved = new Map();
let isForbidden = false;

function access(use) {
  try {
    return use(localStorage);
  } catch (error) {
    isForbidden ||= error.name !== "QuotaExceededError";
    return null;
  }
}

/** A conversation, or the `fault` that hides it, or null if there is none. */
export function read(id) {
  const text = access((storage) => storage.getItem(PREFIX + id));
  if (text === null) return null;
  try {
    const { version, ...chat } = JSON.parse(text);
    if (version > VERSION) return { id, fault: "Saved by a newer Lacuna" };
    if (version === VERSION && isConversation(chat)) return { ...chat, id };
  } catch {
    // It is no JSON object.
  }
  return { id, fault: "Damaged in storage" };
}

export const load = (id) => unsaved.get(id) ?? read(id);
export const isUnsaved = (id) => unsaved.has(id);

/** The newest is first. */
export function loadAll() {
  const keys = (access(Object.keys) ?? []).filter((key) => key.startsWith(PREFIX));
  const ids = new Set([...unsaved.keys(), ...keys.map((key) => key.slice(PREFIX.length))]);
  return [...ids].map(load).filter(Boolean).sort((a, b) => (b.updated ?? 0) - (a.updated ?? 0));
}

/** Keeps what another tab has added. Rather than overwrite the unreadable, it takes a new id. */
export function save(chat) {
  unsaved.delete(chat.id);
  const stored = read(chat.id);
  if (stored?.fault) chat.id = newId();
  else if (stored) merge(chat, stored);
  const { id, ...rest } = chat;
  const text = JSON.stringify({ version: VERSION, ...rest });
  if (access((storage) => storage.setItem(PREFIX + id, text)) === null) unsaved.set(id, chat);
}

export function remove(id) {
  unsaved.delete(id);
  access((storage) => storage.removeItem(PREFIX + id));
  [...unsaved.values()].forEach(save); // There may be room now.
}

export const warning = () => (isForbidden ? FORBIDDEN : unsaved.size ? FULL : "");
