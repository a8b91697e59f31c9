// Keyboard shortcuts. The cursor is the browser's own focus, so Enter needs no code.

const currentRow = () => document.activeElement.closest("[data-row]");

function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const row = currentRow()
    ? rows[rows.indexOf(currentRow()) + step]
    : rows.find((candidate) => candidate.getBoundingClientRect().top >= 0);
  row?.querySelector("[data-open]").focus({ preventScroll: true, focusVisible: true });
  row?.scrollIntoView({ block: "nearest" });
}

function search() {
  const box = document.getElementById("search");
  if (!box) return location.assign(document.getElementById("app").dataset.search);
  box.focus();
  box.select();
}

function letGo() {
  document.querySelector("[data-select-none]")?.click();
  document.activeElement.blur();
}

const shortcuts = new Map([
  ["/", search],
  ["j", () => move(1)],
  ["k", () => move(-1)],
  ["x", () => currentRow()?.querySelector("[data-select]")?.click()],
  ["?", () => document.getElementById("keys").showModal()],
  ["Escape", letGo],
]);

document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.metaKey || event.ctrlKey || event.altKey || event.isComposing) return;
  if (!shortcuts.has(event.key) || document.querySelector("dialog[open]")) return;
  const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (typing && event.key !== "Escape") return;
  event.preventDefault();
  shortcuts.get(event.key)();
});
