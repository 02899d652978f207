// What the page's fields and forms have in common.

export const byId = (id) => document.getElementById(id);
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
export const touchScreen = matchMedia("(hover: none) and (pointer: coarse)");

// Safari ends a composition before its last key, which only the code 229 gives away.
const isKey = (event, key) => event.key === key && !event.isComposing && event.keyCode !== 229;

export function onEscape(target, action) {
  target.addEventListener("keydown", (event) => isKey(event, "Escape") && action(event));
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

export function fit(field) {
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

/** Makes a textarea grow with its text, and give that to `action` on Enter or its form's button. */
export function onMessage(field, action) {
  const send = () => field.value.trim() && action(field.value);
  onSubmit(field.form, send);
  field.addEventListener("input", () => fit(field));
  field.addEventListener("keydown", (event) => {
    if (!isKey(event, "Enter") || event.shiftKey) return;
    // A phone has no Shift+Enter, so there Enter adds the line.
    if (touchScreen.matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    send();
  });
}

/** A screen reader would read a live region again even for the same text. */
export function announce(region, text) {
  if (region.textContent !== text) region.textContent = text;
}
