// Texts that last over a reload, for as long as the tab is open. If the storage is full or
// forbidden, the page works without.

export function recall(name) {
  try {
    return sessionStorage.getItem(name) ?? "";
  } catch {
    return "";
  }
}

export function remember(name, text) {
  try {
    sessionStorage.removeItem(name); // Or a write that fails would leave an older text.
    sessionStorage.setItem(name, text);
  } catch {}
}
