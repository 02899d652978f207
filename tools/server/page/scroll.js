// Keeps the end of the chat in view, unless the reader has scrolled up or is selecting.

const scroller = document.getElementById("scroller");
let isFollowing = true;
let lastTop = 0;

export function scrollToEnd() {
  isFollowing = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

export function followEnd(change) {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  if (scrollHeight - scrollTop - clientHeight < 2) isFollowing = true;
  else if (scrollTop < lastTop) isFollowing = false;
  change();
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && scroller.contains(selection.anchorNode);
  if (isFollowing && !isSelecting) scrollToEnd();
  else lastTop = scroller.scrollTop; // Either way the layout is done now, so a caller can time it.
}

// A phone's keyboard, a long message or an error takes some of its room.
new ResizeObserver(() => followEnd(() => {})).observe(scroller);
