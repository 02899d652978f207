// A conversation is a tree of turns. A turn is a question with its answer, and never changes: an
// edit or a new answer is another turn with the same parent. `last` ends the branch that is shown.

// Plain http has no crypto.randomUUID.
export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const newConversation = (settings) =>
  ({ id: newId(), updated: 0, ...settings, turns: [], last: null });

export function addTurn(chat, turn) {
  chat.turns.push(turn);
  chat.last = turn.id;
  chat.updated = Date.now();
}

/** The turns that lead to the one with this id, and that one. */
export function branchTo(chat, id) {
  const branch = [];
  for (const turn of [...chat.turns].reverse()) {
    if (turn.id !== id) continue;
    branch.unshift(turn);
    id = turn.parent;
  }
  return branch;
}

export const versionsOf = (chat, { parent }) => chat.turns.filter((turn) => turn.parent === parent);

/** Shows the newest branch that goes through the turn with this id. */
export function follow(chat, id) {
  const inside = new Set([id]);
  for (const turn of chat.turns) if (inside.has(turn.parent)) inside.add(turn.id);
  chat.last = [...inside].at(-1);
}

export function turnsMissingFrom(other, chat) {
  const known = new Set(other.turns.map(({ id }) => id));
  return chat.turns.filter(({ id }) => !known.has(id));
}

/** Takes in the turns of another copy of the same conversation. */
export function merge(chat, other) {
  chat.turns = [...other.turns, ...turnsMissingFrom(other, chat)];
  chat.updated = Math.max(chat.updated, other.updated);
}

export function titleOf(chat) {
  const [{ question }] = branchTo(chat, chat.last);
  return /^.{0,80}/u.exec(question.trim().replace(/\s+/g, " "))[0];
}

/** The messages that ask for the answer of a new turn. */
export function messagesFor(chat, system, { parent, question }) {
  return [
    ...(system.trim() ? [{ role: "system", content: system }] : []),
    ...branchTo(chat, parent).flatMap((turn) => [
      { role: "user", content: turn.question },
      { role: "assistant", content: turn.content },
    ]),
    { role: "user", content: question },
  ];
}

export function isConversation(chat) {
  const areTexts = (object, names) => names.every((name) => typeof object?.[name] === "string");
  if (!areTexts(chat, ["model", "system"]) || !Array.isArray(chat.turns)) return false;
  const earlier = new Set();
  for (const turn of chat.turns) {
    if (!areTexts(turn, ["id", "question", "thinking", "content", "model", "note"])) return false;
    if (earlier.has(turn.id) || (turn.parent !== null && !earlier.has(turn.parent))) return false;
    earlier.add(turn.id);
  }
  return earlier.has(chat.last) && Number.isFinite(chat.updated) &&
    [null, true, false].includes(chat.think);
}
