// The side columns on a narrow screen. A browser's own dismissal lets the tap through to the page.

const openDrawer = () => document.querySelector(":popover-open");

export const closeDrawers = () => openDrawer()?.hidePopover();

export function watchDrawers() {
  const columns = document.querySelectorAll("main, [popover]");
  for (const drawer of document.querySelectorAll("[popover]")) {
    drawer.onbeforetoggle = ({ newState }) => {
      for (const column of columns) column.inert = newState === "open" && column !== drawer;
    };
  }
  // A tap on what is inert reaches the body.
  document.body.onclick = ({ target }) => {
    if (target === document.body) closeDrawers();
  };
  document.onkeydown = ({ key }) => {
    if (key === "Escape") closeDrawers();
  };
}
