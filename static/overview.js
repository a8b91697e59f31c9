// The overview's charts. The server puts the numbers in data-history; each live update redraws from there.

import { createChart } from "./overview-chart.js";

const charts = new Map();

function draw() {
  const source = document.querySelector("[data-history]");
  const history = source && JSON.parse(source.dataset.history);
  for (const [element, chart] of charts) {
    if (element.isConnected) continue;
    chart.destroy();
    charts.delete(element);
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (charts.has(element)) charts.get(element).update(history);
    else charts.set(element, createChart(element, history));
  }
}

document.addEventListener("htmx:after:swap", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
