// Keeps the page current: fetches its own URL again and morphs the answer into #app.

const INTERVAL = 2000;
// An action's outcome usually follows within moments, so look again sooner.
const INTERVALS_AFTER_ACTION = [400, 600, 1000];

const banner = document.getElementById("connection");
const app = () => document.getElementById("app");
// A form, or a page that reports bad input, has nothing to follow.
const follows = () => !("still" in app().dataset);
let timer;
let latest = 0;
let soon = [];

function show(label, state, tip = "") {
  const liveness = document.getElementById("liveness");
  liveness.textContent = label;
  Object.assign(liveness.dataset, { state, tip });
}

function showProblem(text) {
  banner.hidden = !text;
  banner.querySelector("span").textContent = text;
  if (text) show("Not live", "offline");
}

function explain(status) {
  if (status === 401) return "You are signed out. Open the dashboard’s link again to go on.";
  if (status === 404) return "This is no longer kept. You are looking at its last known state.";
  return `The dashboard answered with error ${status}, so this page may be out of date. Trying again…`;
}

async function refresh({ afterAction = false } = {}) {
  clearTimeout(timer);
  if (document.hidden || !(follows() || afterAction)) return;
  const turn = ++latest;
  await htmx.ajax("GET", location.pathname + location.search, {
    source: banner,
    target: "#app",
    select: "#app",
    swap: "outerMorph",
    afterAction,
  });
  // A request that was replaced leaves the timing to its successor.
  if (turn === latest) timer = setTimeout(refresh, soon.shift() ?? INTERVAL);
}

banner.addEventListener("htmx:after:request", (event) => {
  const { response, text } = event.detail.ctx;
  // A proxy may answer 200 with a sign-in page of its own.
  const ours = text.includes('id="app"');
  const expected = response.raw.ok || String(response.status) === app().dataset.status;
  if (ours && expected) return showProblem("");
  event.preventDefault();
  showProblem(explain(response.raw.ok ? 401 : response.status));
});

banner.addEventListener("htmx:error", () => {
  showProblem("Connection lost, so this page may be out of date. Trying again…");
});

banner.addEventListener("htmx:after:swap", ({ detail: { ctx } }) => {
  if (ctx.rowsHeld) show("Holding rows", "held", "New rows wait while you point at, select or scroll the list.");
  else if (follows()) show("Live", "live");
});

document.addEventListener("buslens:acted", () => {
  soon = [...INTERVALS_AFTER_ACTION];
  refresh({ afterAction: true });
});
document.addEventListener("visibilitychange", () => refresh());

// Whether a panel is open is the reader's choice, which the server knows nothing of.
htmx.registerExtension("keep-open", {
  htmx_before_morph_attr: (_, { attrName }) => attrName !== "open",
});

if (follows()) show("Live", "live");
timer = setTimeout(refresh, INTERVAL);
