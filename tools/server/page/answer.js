// One answer, as it arrives: its thinking, its text and its speed.
import { MarkdownView } from "./markdown.js";
import { followEnd } from "./scroll.js";

export class Answer {
  element = document.getElementById("answer").content.firstElementChild.cloneNode(true);
  content = "";
  #parts = [".thinking", ".content"].map((selector) => ({
    view: new MarkdownView(this.element.querySelector(selector)),
    unshown: "",
  }));
  #pieces = 0;
  #tokens;
  #progress;
  #firstTime;
  #lastTime;
  #note;
  #timer;
  #pause = 0;

  get isEmpty() {
    return this.#pieces === 0;
  }

  add({ choices, usage, prompt_progress: progress }) {
    const { delta, finish_reason: reason } = choices[0] ?? {};
    const [thinking, content] = this.#parts;
    if (delta?.content || delta?.reasoning_content) {
      thinking.unshown += delta.reasoning_content ?? "";
      content.unshown += delta.content ?? "";
      this.content += delta.content ?? "";
      this.#pieces++;
      this.#lastTime = performance.now();
      this.#firstTime ??= this.#lastTime;
    }
    this.#progress = progress;
    if (usage) this.#tokens = usage.completion_tokens;
    if (reason === "length") this.#note = "Cut off at the token limit";
    this.#timer ??= setTimeout(() => this.#show(), this.#pause);
  }

  finish(note) {
    this.#note ??= note;
    this.#progress = undefined;
    this.#show();
    this.element.removeAttribute("aria-busy");
  }

  #show() {
    clearTimeout(this.#timer);
    this.#timer = null;
    const start = performance.now();
    followEnd(() => {
      for (const part of this.#parts) {
        if (part.unshown) part.view.append(part.unshown);
        part.unshown = "";
      }
      this.element.querySelector("details").hidden = !this.element.querySelector(".thinking > *");
      this.element.querySelector(".speed").textContent = this.#describe();
    });
    // However long one block grows, drawing takes a tenth of the time. The model may need the rest.
    this.#pause = Math.max(30, 9 * (performance.now() - start));
  }

  #describe() {
    if (this.#progress) {
      const { processed, total } = this.#progress;
      return `Reading the prompt: ${Math.floor((100 * processed) / total)}%`;
    }
    // Until the server has counted, a piece is taken for a token. The clock starts at the first.
    const tokens = this.#tokens ?? this.#pieces;
    const seconds = (this.#lastTime - this.#firstTime) / 1000;
    const count = this.#tokens && `${tokens} ${tokens === 1 ? "token" : "tokens"}`;
    const speed = seconds > 0 && `${((tokens - 1) / seconds).toFixed(1)} tokens/s`;
    return [this.#note, count, speed].filter(Boolean).join(" · ");
  }
}
