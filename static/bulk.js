// The dialog that confirms a bulk operation. The server sends it, with the count, when a button asks.

const opened = new WeakSet();

document.addEventListener("htmx:after:swap", () => {
  for (const dialog of document.querySelectorAll("dialog#bulk")) {
    if (opened.has(dialog)) continue;
    opened.add(dialog);
    dialog.addEventListener("close", () => dialog.remove());
    dialog.showModal();
    dialog.querySelector("[data-first-focus]").focus();
  }
});

// A refusal is shown in the dialog, which keeps what was typed.
document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
  const dialog = ctx.sourceElement.closest("dialog#bulk");
  if (!dialog) return;
  if (ctx.response?.status === 400) return showRefusal(dialog);
  dialog.close();
  if (ctx.response?.raw.ok) document.querySelector("[data-select-none]")?.click();
});

function showRefusal(dialog) {
  const toast = document.getElementById("toasts").lastElementChild;
  const problem = dialog.querySelector("[data-problem]");
  problem.querySelector("span").textContent = toast.querySelector("p").textContent;
  problem.hidden = false;
  toast.remove();
}
