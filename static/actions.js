// Buttons that change something: the question before, and the toast after.

const TOAST_LIFETIME = 10000;
const MOST_TOASTS = 3;

const toasts = document.getElementById("toasts");

// The first click of a double click moves the next row's button under the pointer.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("[data-row] [hx-post]")) event.stopPropagation();
  },
  { capture: true },
);

document.addEventListener("click", ({ target }) => {
  target.closest("[data-dismiss]")?.closest(".toast").remove();
  const opener = target.closest("[data-opens]");
  if (opener) {
    const dialog = document.getElementById(opener.dataset.opens);
    dialog.showModal();
    dialog.querySelector("[data-first-focus]")?.focus();
  }
  target.closest("[data-closes]")?.closest("dialog").close();
});

document.addEventListener("htmx:confirm", (event) => {
  event.preventDefault();
  const { ctx, issueRequest, dropRequest } = event.detail;
  const dialog = document.getElementById("confirm");
  const label = ctx.sourceElement.textContent.trim();
  dialog.querySelector("h2").textContent = `${label}?`;
  dialog.querySelector("[data-question]").textContent = ctx.confirm;
  const yes = dialog.querySelector("[value=yes]");
  yes.textContent = label;
  dialog.returnValue = "";
  dialog.addEventListener("close", () => (dialog.returnValue ? issueRequest() : dropRequest()), { once: true });
  dialog.showModal();
  yes.focus();
});

document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
  // Still "issuing" with no response: the question was answered with Cancel.
  if (ctx.request.method === "POST" && (ctx.response || ctx.status !== "issuing")) finish(ctx);
});

function finish(ctx) {
  if (!ctx.hx?.retarget) toasts.append(document.getElementById("unanswered").content.cloneNode(true));
  else if (ctx.response.raw.ok) ctx.sourceElement.closest(".toast")?.remove();
  if (ctx.sourceElement.matches("[data-closes-dialog]")) ctx.sourceElement.closest("dialog")?.close();
  while (toasts.children.length > MOST_TOASTS) toasts.firstElementChild.remove();
  const toast = toasts.lastElementChild;
  if (toast?.matches(".tone-success")) expire(toast);
  document.dispatchEvent(new Event("buslens:acted"));
}

function expire(toast) {
  setTimeout(() => (toast.matches(":hover, :focus-within") ? expire(toast) : toast.remove()), TOAST_LIFETIME);
}
