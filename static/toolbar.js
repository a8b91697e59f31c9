// The bar on the application's own pages. It lives in a shadow root outside <body>, and defines no global.
(() => {
  const script = document.currentScript;
  const { base, request, messages, leave } = script.dataset;
  script.remove();
  if (document.querySelector("buslens-toolbar")) return;

  const BUSY = 600;
  const QUIET = 4000;
  const STYLE = `
    :host { all: initial !important; position: fixed !important; right: 12px !important; bottom: 12px !important; z-index: 2147483000 !important; }
    @media print { :host { display: none !important; } }
    .bar {
      display: flex; align-items: center; gap: 12px; width: max-content; max-width: calc(100vw - 52px); height: 32px; margin-left: auto; padding: 0 14px 0 11px;
      overflow: hidden; border: 1px solid #ffffff26; border-radius: 17px; background: #1c1d23; box-shadow: 0 4px 16px #0000004d; color: #aeb1bd;
      font: 500 12px/1 -apple-system, BlinkMacSystemFont, "Segoe UI", Inter, Roboto, sans-serif; font-variant-numeric: tabular-nums; text-decoration: none; white-space: nowrap;
    }
    .bar:hover { background: #262830; }
    .bar:focus-visible { outline: 2px solid #9d9bff; outline-offset: 2px; }
    .bar::before { flex: none; width: 6px; height: 6px; border: 3px solid var(--ink, #9d9bff); border-radius: 50%; content: ""; }
    .bar[data-state="failed"] { border-color: var(--ink); }
    span { color: var(--ink); }
    .count { --ink: #fff; margin-left: -4px; }
    .extra { --ink: #aeb1bd; }
    .failed, .dead { font-weight: 650; }
    /* Each state has its colour from the dashboard's dark theme, but any failure is red here. */
    .held { --ink: #f28fcd; }
    .delayed { --ink: #4fc9da; }
    .queued { --ink: #9dadc9; }
    .throttled { --ink: #cb9cff; }
    .running, [data-state="pending"] { --ink: #6eb0ff; }
    .retrying, .hints { --ink: #eabb52; }
    .succeeded, [data-state="succeeded"] { --ink: #55cf8c; }
    .failed, .dead, [data-state="failed"] { --ink: #ff7d8a; }
    .discarded, .unknown { --ink: #8d919f; }
    @media (width < 600px) { .extra { display: none; } }
    iframe {
      display: block; width: min(1040px, 100vw - 26px); height: min(600px, 100vh - 76px); margin-bottom: 8px;
      border: 1px solid #80808059; border-radius: 12px; background: Canvas; box-shadow: 0 12px 48px #00000059; color-scheme: light dark;
    }`;
  const isFailure = ([state]) => state === "failed" || state === "dead";

  const host = document.createElement("buslens-toolbar");
  const root = host.attachShadow({ mode: "open" });
  // A constructed sheet and plain DOM calls need no leave from the page's policy.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLE);
  root.adoptedStyleSheets = [sheet];
  const bar = Object.assign(document.createElement("a"), { className: "bar", target: "_blank", title: "Buslens" });
  root.append(bar);
  document.documentElement.append(host);

  const later = [];
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  const address = (prefix, ending = "") => `${base}${prefix}/requests/${request}${ending}?also=${later.join(",")}`;
  let panel;
  let timer;
  let looksLeft = 0;

  function show(state, parts) {
    bar.dataset.state = state;
    bar.href = address("");
    const spans = parts.filter(Boolean).map(([className, textContent]) => Object.assign(document.createElement("span"), { className, textContent }));
    bar.replaceChildren(...spans);
  }

  function draw({ totals, time, requests, hints, raised }) {
    const states = Object.entries(totals.states).map(([state, count]) => [state, `${count.toLocaleString("en")} ${state}`]);
    show(totals.failed || raised ? "failed" : totals.pending ? "pending" : totals.states.succeeded ? "succeeded" : "", [
      ["count", counted(totals.messages, "message")],
      // Failures first, since a narrow bar is cut at its end.
      ...states.sort((one, other) => isFailure(other) - isFailure(one)),
      raised && ["failed", "raised"],
      time && ["extra", time],
      hints && ["hints", counted(hints, "hint")],
      requests > 1 && ["extra", counted(requests, "request")],
    ]);
  }

  async function look() {
    clearTimeout(timer);
    if (document.hidden || !leave.includes("fetch")) return;
    let busy = looksLeft-- > 0;
    try {
      const response = await fetch(address("/api", "/bar"));
      const figures = response.ok && (await response.json());
      if (figures) draw(figures);
      busy ||= figures?.totals?.pending;
    } catch {
      // The development server is restarting.
    }
    clearTimeout(timer);
    timer = setTimeout(look, busy ? BUSY : QUIET);
  }

  // Another process, or a background task, may write its part a moment after the response.
  function lookClosely() {
    looksLeft = 4;
    look();
  }

  function close() {
    panel?.remove();
    panel = null;
    bar.setAttribute("aria-expanded", false);
  }

  bar.addEventListener("click", (event) => {
    event.stopPropagation();
    if (!leave.includes("frame") || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    if (panel) return close();
    panel = Object.assign(document.createElement("iframe"), { title: "Buslens", src: `${address("")}&framed` });
    root.prepend(panel);
    bar.setAttribute("aria-expanded", true);
  });
  bar.addEventListener("keydown", ({ key }) => key === "Escape" && close());

  new PerformanceObserver((list) => {
    const own = list.getEntries().filter(({ initiatorType }) => ["fetch", "xmlhttprequest", "beacon"].includes(initiatorType));
    const ids = own.flatMap(({ serverTiming = [] }) => serverTiming.filter(({ name }) => name === "buslens").map(({ description }) => description));
    if (!ids.length) return;
    later.push(...ids);
    later.splice(0, later.length - 20);
    // Setting `src` would add to the page's history.
    panel?.contentWindow.history.replaceState(null, "", `${address("")}&framed`);
    lookClosely();
  }).observe({ type: "resource", buffered: true });

  document.addEventListener("visibilitychange", look);
  show("", [["count", counted(Number(messages), "message")]]);
  lookClosely();
})();
