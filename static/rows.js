// Lists: opening a row, selecting rows, and keeping rows still while someone works with them.

const POINTER_REST = 15000;

const boxes = () => [...document.querySelectorAll("[data-select]")];
const lists = () => [...document.querySelectorAll("[data-list]")];
let pointerMovedAt = -Infinity;
let focusedIndex = -1;

function showSelection() {
  const all = boxes();
  const selected = all.filter((box) => box.checked).length;
  const master = document.querySelector("[data-select-all]");
  if (!master) return;
  master.checked = selected > 0 && selected === all.length;
  master.indeterminate = selected > 0 && selected < all.length;
  document.querySelector("[data-selected]").textContent = `${selected} selected`;
}

function selectAll(checked) {
  for (const box of boxes()) box.checked = checked;
  showSelection();
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-select-all]")) selectAll(target.checked);
  else showSelection();
});

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-select-none]")) return selectAll(false);
  const link = event.target.closest("tr[data-row]")?.querySelector("[data-open]");
  if (!link || event.target.closest("a, button, label") || !getSelection().isCollapsed) return;
  if (event.metaKey || event.ctrlKey) open(link.href);
  else link.click();
});

document.addEventListener("pointermove", (event) => (pointerMovedAt = event.timeStamp));

function inUse(list) {
  const body = list.querySelector("tbody");
  const text = getSelection();
  return Boolean(
    body.querySelector(":focus-visible, :checked") ||
      (body.matches(":hover") && performance.now() - pointerMovedAt < POINTER_REST) ||
      (!text.isCollapsed && body.contains(text.anchorNode)) ||
      list.getBoundingClientRect().top < 0,
  );
}

// Rewrites the incoming list to hold the rows now on screen, each in its newest known form.
function hold(list, incoming) {
  const newest = new Map([...incoming.querySelectorAll("[data-row]")].map((row) => [row.id, row]));
  const rows = [...list.querySelectorAll("[data-row]")].map((row) => newest.get(row.id) ?? row.cloneNode(true));
  incoming.querySelector("tbody").replaceChildren(...rows);
  incoming.querySelector("[data-pager]").replaceWith(list.querySelector("[data-pager]").cloneNode(true));
}

// A page may answer with just these rows, so that those which have left it stay true.
document.addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
  if (ctx.select !== "#app" || ctx.afterAction) return;
  const rows = lists().filter(inUse).flatMap((list) => [...list.querySelectorAll("[data-row]")]);
  const keys = rows.map((row) => row.dataset.row).filter(Boolean);
  ctx.rowsHeld = keys.length > 0;
  if (ctx.rowsHeld) ctx.request.headers["Buslens-Held-Rows"] = keys.join(",");
});

document.addEventListener("htmx:before:swap", ({ detail: { ctx, tasks } }) => {
  if (ctx.select !== "#app") return;
  focusedIndex = [...document.querySelectorAll("tr[data-row]")].findIndex((row) => row.querySelector(":focus-visible"));
  if (ctx.afterAction) return;
  for (const list of lists()) {
    const incoming = tasks[0].fragment.getElementById(list.id);
    if (incoming && (ctx.rowsHeld || inUse(list))) {
      hold(list, incoming);
      ctx.rowsHeld = true;
    }
  }
});

document.addEventListener("htmx:after:swap", ({ detail: { ctx } }) => {
  if (ctx.select !== "#app") return;
  showSelection();
  // The focused row has gone, so the keyboard carries on from the one that took its place.
  if (focusedIndex >= 0 && document.activeElement === document.body) {
    const links = document.querySelectorAll("tr[data-row] [data-open]");
    links[Math.min(focusedIndex, links.length - 1)]?.focus();
  }
});

// Back may restore ticked boxes.
addEventListener("pageshow", showSelection);
