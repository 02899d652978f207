// The list of conversations. A narrow window shows it in place of the chat.
import { titleOf } from "./conversation.js";
import { byId, onEscape } from "./controls.js";
import { isUnsaved, loadAll } from "./store.js";
import { node, patch } from "./tree.js";

const [list, toggle] = ["chats", "show-chats"].map(byId);
const isOpen = () => document.body.classList.contains("listing");

export function showList(currentId) {
  patch(list, loadAll().map((chat) => {
    const title = chat.fault ? "Unreadable chat" : titleOf(chat);
    const remark = chat.fault ?? (isUnsaved(chat.id) ? "Not saved" : "");
    const label = [node("span", [title], { dir: "auto" }), node("small", [remark])];
    return node("li", [
      node("a", label, { href: `#${chat.id}`, title, "aria-current": `${chat.id === currentId}` }),
      node("button", ["×"], { value: chat.id, title: "Delete", "aria-label": `Delete “${title}”` }),
    ]);
  }));
}

export function onDelete(action) {
  list.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    const id = target.value; // Another tab may reorder the list while the dialog is open.
    if (!confirm(`${target.getAttribute("aria-label")}?`)) return;
    action(id);
    if (!target.isConnected) (list.querySelector("li:last-child a") ?? byId("new-chat")).focus();
  });
}

export function closeList() {
  if (!isOpen()) return;
  setOpen(false);
  toggle.focus();
}

function setOpen(open) {
  document.body.classList.toggle("listing", open);
  toggle.setAttribute("aria-expanded", open);
}

toggle.addEventListener("click", () => setOpen(!isOpen()));
list.addEventListener("click", ({ target }) => target.closest("a") && closeList());
onEscape(document, (event) => {
  if (isOpen()) event.stopPropagation(); // An answer goes on.
  closeList();
});
