// The branch of a conversation that is on the screen.
import { copyCode } from "./clipboard.js";
import { branchTo, versionsOf } from "./conversation.js";
import { byId } from "./controls.js";
import { TurnView } from "./turn.js";

const log = byId("log");
log.addEventListener("click", ({ target }) => target.matches(".copy") && copyCode(target));

export class Log {
  #chat;
  #actions;
  #views = new Map(); // Also those that are not shown, since an editor may be open in one.

  constructor(chat, actions) {
    this.#chat = chat;
    this.#actions = actions;
    log.setAttribute("aria-live", "off"); // Or a screen reader would read all of an old chat.
  }

  show() {
    log.classList.remove("running");
    this.#place(branchTo(this.#chat, this.#chat.last));
  }

  /** Shows a turn that the conversation does not have yet, and gives its empty answer. */
  showAttempt(turn) {
    const view = this.#addView(turn);
    log.setAttribute("aria-live", "polite");
    log.classList.add("running");
    this.#place([...branchTo(this.#chat, turn.parent), turn]);
    return view.answer;
  }

  focus(id, name) {
    this.#views.get(id).focus(name);
  }

  #addView(turn) {
    const view = new TurnView(turn, this.#actions);
    this.#views.set(turn.id, view);
    return view;
  }

  /** What is there already is not moved, so that it keeps the focus and a selection. */
  #place(turns) {
    turns.forEach((turn, at) => {
      if (!this.#views.has(turn.id)) this.#addView(turn).answer.restore(turn);
      const view = this.#views.get(turn.id);
      const versions = versionsOf(this.#chat, turn);
      view.showPlace(versions.findIndex(({ id }) => id === turn.id), versions);
      if (!log.children[at]) log.append(view.element);
      else if (log.children[at] !== view.element) log.children[at].replaceWith(view.element);
    });
    while (log.children.length > turns.length) log.lastChild.remove();
  }
}
