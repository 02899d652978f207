// Says what went wrong, and asks for the API key if that is what is missing.
import { byId, onSubmit } from "./controls.js";
import { recall, remember } from "./tab.js";

const [problem, key, keyForm] = ["problem", "key", "key-form"].map(byId);

export const apiKey = () => key.value;

export function report(error) {
  const needsKey = error.code === "invalid_api_key";
  problem.textContent = needsKey && key.value ? "That API key is wrong." : error.message;
  if (!needsKey) return;
  keyForm.hidden = false;
  key.focus();
  key.select();
}

export function clearProblem() {
  if (keyForm.hidden) problem.textContent = "";
}

/** Calls `request` now, and again for each key that is given. */
export function connectBy(request) {
  async function connect() {
    try {
      await request();
    } catch (error) {
      return report(error);
    }
    if (keyForm.hidden) return;
    keyForm.hidden = true;
    clearProblem();
    byId("message").focus();
  }
  onSubmit(keyForm, connect);
  connect();
}

key.value = recall("key");
key.addEventListener("input", () => remember("key", key.value));
