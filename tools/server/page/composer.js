// The field for the next message, with Send and Stop.
import { byId, fit, touchScreen } from "./controls.js";
import { recall, remember } from "./tab.js";

export const field = byId("message");

export function setText(text) {
  field.value = text;
  remember("message", text);
  fit(field);
}

export const giveBack = (text) => setText(field.value ? `${text}\n${field.value}` : text);

/** On a phone, the field would bring up a keyboard that covers the chat. */
export const focus = () => (touchScreen.matches ? byId("scroller") : field).focus();

export function showRunning(isRunning) {
  const [shown, hidden] = (isRunning ? ["stop", "send"] : ["send", "stop"]).map(byId);
  if (document.activeElement === hidden) focus();
  shown.hidden = false;
  hidden.hidden = true;
  byId("activity").textContent = isRunning ? "Waiting for the answer" : "";
}

field.addEventListener("input", () => remember("message", field.value));
setText(recall("message"));
