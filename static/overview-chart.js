// One chart: it reads out the bucket under the pointer or the arrow keys, and opens the messages of a stretch.

import { KINDS, axes, drawReleases, stretch } from "./overview-drawing.js";

export function createChart(element, history) {
  const kind = KINDS[element.dataset.chart];
  const { series, bands, scale, axis } = kind.options(element);
  const readout = element.querySelector(".readout");
  const startOf = (index) => history.start + index * history.width;
  const length = () => history.series.dispatched.length;
  const data = () => [history.series.dispatched.map((_, i) => startOf(i + 0.5)), ...kind.values(history.series)];
  const size = () => ({ width: element.clientWidth, height: element.clientHeight });
  let anchor = null;

  function openMessages(...indexes) {
    const time = (index) => new Date(startOf(index) * 1000).toISOString().replace(".000", "");
    const query = `since:${time(Math.min(...indexes))} until:${time(Math.max(...indexes) + 1)}`;
    location.assign(`${element.dataset.messages}?${new URLSearchParams({ q: query })}`);
  }

  function readOut({ cursor: { idx, left }, over }) {
    readout.hidden = idx == null || !element.matches(":hover, :focus-visible");
    if (readout.hidden) return;
    const released = history.releases.filter(({ first_seen: at }) => at >= startOf(idx) && at < startOf(idx + 1));
    const heading = [stretch(startOf(idx), history.width), ...released.map(({ name }) => `Release ${name}`)];
    readout.querySelector("p").textContent = heading.join("\n");
    for (const cell of readout.querySelectorAll("[data-series]")) {
      const value = history.series[cell.dataset.series][idx];
      cell.textContent = value === null ? "–" : kind.format(value);
    }
    const x = over.offsetLeft + left;
    const beside = x + 16 + readout.offsetWidth < element.clientWidth ? x + 16 : x - 16 - readout.offsetWidth;
    readout.style.translate = `${Math.round(Math.max(0, beside))}px`;
  }

  function selected({ select: { left, width } }) {
    if (!width || !element.matches(":hover") || anchor !== null) return;
    openMessages(plot.posToIdx(left), plot.posToIdx(left + width));
    plot.setSelect({ width: 0 }, false);
  }

  const plot = new uPlot(
    {
      ...size(),
      padding: [22, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 4 }, sync: { key: "overview" } },
      scales: { x: { range: () => [startOf(0), startOf(length())] }, y: scale },
      axes: axes(element, axis),
      series: [{}, ...series],
      bands,
      hooks: {
        draw: [(plot) => drawReleases(plot, element, history.releases)],
        setCursor: [readOut],
        setSelect: [selected],
      },
    },
    data(),
    element,
  );

  function leave() {
    anchor = null;
    plot.setSelect({ width: 0 }, false);
    plot.setCursor({ left: -10, top: -10 });
  }

  element.addEventListener("keydown", (event) => {
    const last = length() - 1;
    const current = plot.cursor.idx ?? last + 1;
    const wanted = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last }[event.key];
    if (event.key === "Enter" && current <= last) openMessages(anchor ?? current, current);
    if (event.key === "Escape") leave();
    if (wanted === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(wanted, last));
    const position = (index) => plot.valToPos(startOf(index), "x");
    anchor = event.shiftKey ? (anchor ?? Math.min(current, last)) : null;
    const left = position(Math.min(anchor ?? index, index));
    const width = anchor === null ? 0 : position(Math.max(anchor, index) + 1) - left;
    plot.setCursor({ left: position(index + 0.5), top: 0 });
    plot.setSelect({ left, width, top: 0, height: plot.over.clientHeight }, false);
  });
  element.addEventListener("blur", leave);

  const resizing = new ResizeObserver(() => plot.setSize(size()));
  resizing.observe(element);

  return {
    update(latest) {
      // Time stands still under a selection, so that it opens what it covered.
      if (plot.select.width) return;
      history = latest;
      plot.setData(data());
    },
    destroy() {
      resizing.disconnect();
      plot.destroy();
    },
  };
}
