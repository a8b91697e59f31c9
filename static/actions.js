// Buttons that change something: the question before, and the toast after.

const TOAST_LIFETIME = 10000;
const MOST_TOASTS = 3;

const toasts = document.getElementById("toasts");
const isAction = (ctx) => ctx.request.method === "POST";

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
  if (opener) document.getElementById(opener.dataset.opens).showModal();
});

document.addEventListener("htmx:confirm", (event) => {
  event.preventDefault();
  const { ctx, issueRequest, dropRequest } = event.detail;
  const dialog = document.getElementById("confirm");
  const label = ctx.sourceElement.textContent.trim();
  dialog.querySelector("h2").textContent = `${label}?`;
  dialog.querySelector("[data-question]").textContent = ctx.confirm;
  dialog.querySelector("[value=yes]").textContent = label;
  dialog.returnValue = "";
  dialog.addEventListener("close", () => (dialog.returnValue ? issueRequest() : dropRequest()), { once: true });
  dialog.showModal();
});

// Listening on the button itself still works when a live update has taken it off the page.
document.addEventListener("htmx:before:request", ({ target, detail: { ctx } }) => {
  if (!isAction(ctx)) return;
  ctx.target = toasts;
  target.addEventListener("htmx:finally:request", () => finish(ctx), { once: true });
});

function finish(ctx) {
  if (!ctx.hx?.retarget) toasts.append(document.getElementById("unanswered").content.cloneNode(true));
  else if (ctx.response.raw.ok) ctx.sourceElement.closest(".toast")?.remove();
  while (toasts.children.length > MOST_TOASTS) toasts.firstElementChild.remove();
  const toast = toasts.lastElementChild;
  if (toast.matches(".tone-success")) expire(toast);
  document.dispatchEvent(new Event("buslens:acted"));
}

function expire(toast) {
  setTimeout(() => (toast.matches(":hover, :focus-within") ? expire(toast) : toast.remove()), TOAST_LIFETIME);
}
