// The controls for what a conversation remembers beside its turns: model, thinking, system prompt.
import { byId } from "./controls.js";
import { chooseModel, chosenModel } from "./models.js";
import { recall, remember } from "./tab.js";

const [think, system, systemButton] = ["think", "system", "show-system"].map(byId);
const THINK = { "": null, true: true, false: false };

export const readSettings = () =>
  ({ model: chosenModel(), think: THINK[think.value], system: system.value });

export function showSettings(chat) {
  chooseModel(chat.model, chat.turns.length > 0);
  think.value = chat.think ?? "";
  system.value = chat.system;
  showSystem(chat.system !== "");
}

/** What this tab had before a reload. */
export const recallSettings = () =>
  ({ model: recall("model"), think: THINK[recall("think")] ?? null, system: recall("system") });

function showSystem(isShown) {
  system.hidden = !isShown;
  systemButton.setAttribute("aria-expanded", isShown);
}

systemButton.addEventListener("click", () => {
  showSystem(system.hidden);
  system.focus();
});
addEventListener("pagehide", () => {
  for (const [name, value] of Object.entries(readSettings())) remember(name, value ?? "");
});
