// One turn on the screen: the question with its editor, the answer, and the buttons for both.
import { Answer } from "./answer.js";
import { fit, fromTemplate, onEscape, onMessage } from "./controls.js";

export class TurnView {
  element = fromTemplate("turn");
  answer = new Answer(this.#part("answer"));
  #field = this.#part("editor textarea");
  #neighbors = {};

  /** `ask` starts another version of the turn, and `flip` shows one that exists. */
  constructor({ parent, question }, { ask, flip }) {
    const onClick = (name, action) => this.#part(name).addEventListener("click", action);
    const cancel = () => {
      this.#showEditor(false);
      this.focus("edit");
    };
    this.#part("question").textContent = question;
    onClick("edit", () => {
      this.#field.value = question;
      this.#showEditor(true);
    });
    onClick("cancel", cancel);
    onEscape(this.#field, (event) => {
      event.stopPropagation(); // An answer goes on.
      cancel();
    });
    onMessage(this.#field, (text) => ask(parent, text, (isKept) => this.#showEditor(!isKept)));
    onClick("regenerate", () => ask(parent, question, () => {}));
    for (const side of ["previous", "next"]) {
      onClick(side, () => this.#neighbors[side] && flip(this.#neighbors[side].id, side));
    }
  }

  showPlace(index, versions) {
    this.#neighbors = { previous: versions[index - 1], next: versions[index + 1] };
    for (const [side, turn] of Object.entries(this.#neighbors)) {
      this.#part(side).setAttribute("aria-disabled", !turn); // `disabled` would drop the focus.
    }
    this.#part("versions").hidden = versions.length < 2;
    this.#part("versions").setAttribute("aria-label", `Version ${index + 1} of ${versions.length}`);
    this.#part("place").textContent = `${index + 1} / ${versions.length}`;
  }

  focus(name) {
    this.#part(name).focus();
  }

  #part(name) {
    return this.element.querySelector(`.${name}`);
  }

  #showEditor(isShown) {
    this.#part("editor").hidden = !isShown;
    this.#part("asked").hidden = isShown;
    if (!isShown) return;
    fit(this.#field);
    this.#field.focus();
    this.#field.form.scrollIntoView({ block: "nearest" });
  }
}
