// One answer, as it arrives: its thinking, its text and its speed.
import { MarkdownView } from "./markdown.js";
import { followEnd } from "./scroll.js";

export class Answer {
  #element;
  #parts;
  #model = "";
  #isWaiting = true;
  #startTime = performance.now();
  #pieces = 0;
  #tokens;
  #progress;
  #firstTime;
  #lastTime;
  #note;
  #timer;
  #clock;
  #pause = 0;

  constructor(element) {
    this.#element = element;
    this.#parts = [".thinking", ".content"].map((selector) => ({
      view: new MarkdownView(element.querySelector(selector)),
      text: "",
      unshown: "",
    }));
  }

  get isEmpty() {
    return this.#pieces === 0;
  }

  /** What `restore` needs to show the answer again. */
  get record() {
    const [thinking, content] = this.#parts.map(({ text }) => text);
    return { thinking, content, model: this.#model, note: this.#describe() };
  }

  restore({ thinking, content, model, note }) {
    this.#model = model;
    this.#append(thinking, content);
    this.finish(note);
  }

  /** Counts the seconds until the first word, since a model may have to load. */
  waitFor(model) {
    this.#model = model;
    this.#clock = setInterval(() => this.#isWaiting && this.#show(), 1000);
    this.#show();
  }

  add({ choices, usage, prompt_progress: progress }) {
    const { delta, finish_reason: reason } = choices[0] ?? {};
    if (delta?.content || delta?.reasoning_content) {
      this.#append(delta.reasoning_content, delta.content);
      this.#isWaiting = false;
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
    clearInterval(this.#clock);
    this.#note ??= note;
    this.#progress = undefined;
    this.#isWaiting = false;
    this.#show();
    this.#element.querySelector(".author").textContent = this.#model;
    this.#element.removeAttribute("aria-busy");
  }

  #append(...pieces) {
    this.#parts.forEach((part, i) => {
      part.text += pieces[i] ?? "";
      part.unshown += pieces[i] ?? "";
    });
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
      this.#element.querySelector("details").hidden = !this.#element.querySelector(".thinking > *");
      this.#element.querySelector(".speed").textContent = this.#describe();
    });
    // However long one block grows, drawing takes a tenth of the time. The model may need the rest.
    this.#pause = Math.max(30, 9 * (performance.now() - start));
  }

  #describe() {
    if (this.#progress) {
      const { processed, total } = this.#progress;
      return `Reading the prompt: ${Math.floor((100 * processed) / total)}%`;
    }
    if (this.#isWaiting) {
      const waited = Math.round((performance.now() - this.#startTime) / 1000);
      return `Waiting for ${this.#model}…${waited ? ` ${waited} s` : ""}`;
    }
    // Until the server has counted, a piece is taken for a token. The clock starts at the first.
    const tokens = this.#tokens ?? this.#pieces;
    const seconds = (this.#lastTime - this.#firstTime) / 1000;
    const count = this.#tokens && `${tokens} ${tokens === 1 ? "token" : "tokens"}`;
    const speed = seconds > 0 && `${((tokens - 1) / seconds).toFixed(1)} tokens/s`;
    return [this.#note, count, speed].filter(Boolean).join(" · ");
  }
}
