// Hover text for times, for anything with data-tip, and for values that copy on click.

const GAP = 6;
const TIPPED = "time, [data-tip], [data-copy]";

const tooltip = document.getElementById("tooltip");
const parts = { year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" };
const exact = (timeZone) =>
  new Intl.DateTimeFormat(undefined, { ...parts, fractionalSecondDigits: 3, hourCycle: "h23", timeZoneName: "short", timeZone });

function textOf(element) {
  if (element.dataset.copy) return `Copy ${element.dataset.copy}`;
  if (!element.dateTime) return element.dataset.tip;
  const at = new Date(element.dateTime);
  return [...new Set([exact().format(at), exact("UTC").format(at)])].join("\n");
}

function show(element, text = element && textOf(element)) {
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  const { left, top, bottom, width } = element.getBoundingClientRect();
  const { offsetWidth, offsetHeight } = tooltip;
  const x = Math.min(left + (width - offsetWidth) / 2, document.documentElement.clientWidth - offsetWidth - GAP);
  const y = top > offsetHeight + 2 * GAP ? top - offsetHeight - GAP : bottom + GAP;
  tooltip.style.translate = `${Math.round(Math.max(GAP, x))}px ${Math.round(y)}px`;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Plain HTTP has no clipboard API, except on localhost.
  const fill = (event) => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
  };
  document.addEventListener("copy", fill, { once: true });
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("The browser refused to copy.");
}

document.addEventListener("pointerover", ({ target }) => show(target.closest(TIPPED)));
document.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && show(target.closest(TIPPED)));
document.addEventListener("scroll", () => show(null), { passive: true });
document.addEventListener("keydown", () => show(null));
document.documentElement.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && show(null));

document.addEventListener("click", ({ target }) => {
  if (target.closest("[hx-post]")) show(null);
  const button = target.closest("[data-copy]");
  if (!button) return;
  copy(button.dataset.copy).then(
    () => show(button, "Copied"),
    () => show(button, "The browser refused to copy"),
  );
});
