// The only way from a text into the document. A tree is a string, which stays text, or a node.

export function node(tag, children = [], attributes = {}) {
  return { tag, children, attributes };
}

/** Makes the children of `parent`, from `old` on, match `trees`. What is unchanged stays in place,
 * so that a selection in it survives. */
export function patch(parent, trees, old = parent.firstChild) {
  for (const tree of trees) {
    const isText = typeof tree === "string";
    if (old?.nodeName.toLowerCase() !== (isText ? "#text" : tree.tag)) {
      const fresh = isText ? new Text() : document.createElement(tree.tag);
      old = parent.insertBefore(fresh, old);
    }
    (isText ? patchText : patchElement)(old, tree);
    old = old.nextSibling;
  }
  while (old) {
    const next = old.nextSibling;
    old.remove();
    old = next;
  }
}

function patchText(old, text) {
  if (old.data === text) return;
  let same = 0;
  for (const before = old.data; same < text.length && before[same] === text[same]; ) same++;
  old.replaceData(same, old.length - same, text.slice(same));
}

function patchElement(old, { children, attributes }) {
  for (const [name, value] of Object.entries(attributes)) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, children);
}
