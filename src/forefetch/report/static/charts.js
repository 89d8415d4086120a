// Draws the charts that page.py describes.
"use strict";

const charts = JSON.parse(document.getElementById("chart-data").textContent);
const theme = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const colour = (index) => theme("series").split(" ")[index % 6];
const percent = (share) => `${+(share * 100).toFixed(1)}%`;
const shortened = (url, length) => (url.length > length ? `…${url.slice(1 - length).replace(/^[^/]*(?=\/.)/, "")}` : url);

const titled = (text, more) => ({ title: { display: Boolean(text), text }, grid: { display: false }, ...more });
const shares = (more) => ({ ticks: { callback: percent, maxTicksLimit: 7 }, border: { display: false }, ...more });
const labelled = (label, more) => ({ callbacks: { label, ...more } });
const seriesShare = (item) => `${item.dataset.label}: ${percent(item.parsed.y)}`;
const lineLegend = { labels: { boxWidth: 18, boxHeight: 1 } };
const painted = (paint) => ({ borderColor: paint, backgroundColor: paint });
const dashed = () => ({ ...painted(theme("muted")), borderDash: [5, 4], borderWidth: 1.5, pointRadius: 0 });

const kinds = {
  lines({ labels, series, x }) {
    let painting = 0;
    const datasets = series.map(({ name, values, line }) => ({
      label: name,
      data: values,
      ...(line === "bound" ? dashed() : painted(colour(painting++))),
      ...(line === "dotted" && { borderDash: [3, 4], pointRadius: 0 }),
    }));
    return {
      type: "line",
      data: { labels, datasets },
      options: {
        interaction: { mode: "index", intersect: false },
        scales: { x: titled(x), y: shares({ beginAtZero: true }) },
        plugins: { tooltip: labelled(seriesShare), legend: lineLegend },
      },
    };
  },

  bars: ({ labels, series }) => ({
    type: "bar",
    data: { labels, datasets: series.map((one, index) => ({ label: one.name, data: one.values, ...painted(colour(index)) })) },
    options: {
      indexAxis: "y",
      scales: { x: shares({ min: 0 }), y: titled() },
      plugins: { tooltip: labelled((item) => `${item.dataset.label}: ${percent(item.raw)}`) },
    },
  }),

  counts: ({ labels, values, x }) => ({
    type: "bar",
    data: { labels, datasets: [{ label: "visits", data: values, ...painted(colour(0)) }] },
    options: {
      scales: { x: titled(x, { ticks: { maxRotation: 0 } }), y: { ticks: { precision: 0, maxTicksLimit: 7 } } },
      plugins: { legend: { display: false } },
    },
  }),

  gain({ points }) {
    const edge = (end) => ({ data: points.map((p) => ({ x: p.x, y: p[end] })), borderWidth: 0, pointRadius: 0 });
    const curve = { data: points, ...painted(colour(0)) };
    const chosen = { label: "chosen", data: points.filter((p) => p.chosen), pointRadius: 7, ...painted(colour(1)) };
    const band = { ...edge("high"), fill: "+1", backgroundColor: theme("tint") };
    const describe = ({ raw }) => `Budget ${raw.budget}: ${percent(raw.y)} instant, ${raw.x.toFixed(1)} wasted`;
    return {
      type: "line",
      data: { datasets: [chosen, curve, band, edge("low")] },
      options: {
        scales: {
          x: titled("Wasted fetches per instant click", { type: "linear", beginAtZero: true }),
          y: shares({ beginAtZero: true }),
        },
        plugins: {
          legend: { display: false },
          tooltip: { ...labelled(describe, { title: () => "" }), filter: (item) => item.datasetIndex === 1 },
        },
      },
    };
  },

  supports({ series, threshold }) {
    const lines = series.map(({ name, points }, index) => ({
      label: shortened(name, 40),
      data: points,
      pointRadius: 0,
      clip: false,
      ...painted(colour(index)),
    }));
    const ends = [series[0].points[0], series[0].points.at(-1)].map(({ x }) => ({ x, y: threshold }));
    return {
      type: "line",
      data: { datasets: [...lines, { label: "threshold", data: ends, ...dashed() }] },
      options: {
        interaction: { mode: "nearest", intersect: false },
        scales: {
          x: titled("Windows with a request", { type: "linear", bounds: "data", ticks: { precision: 0 } }),
          y: shares({ min: 0, max: 1 }),
        },
        plugins: { tooltip: labelled(seriesShare), legend: lineLegend },
      },
    };
  },

  flow({ flows, labels, columns }) {
    const pages = [...new Set(flows.flatMap((flow) => [labels[flow.from], labels[flow.to]]))];
    const paint = (node) => colour(pages.indexOf(labels[node]));
    const dataset = {
      data: flows,
      column: columns,
      labels: Object.fromEntries(Object.entries(labels).map(([node, url]) => [node, shortened(url, 30)])),
      colorFrom: ({ raw }) => paint(raw?.from),
      colorTo: ({ raw }) => paint(raw?.to),
      color: theme("ink"),
      alpha: 0.3,
      borderWidth: 0,
      nodePadding: 18,
      nodeLabels: { position: "right" },
      modeX: "even",
    };
    const describe = ({ raw }) => [labels[raw.from], `→ ${labels[raw.to]}`, `${raw.flow} visits`];
    return {
      type: "sankey",
      data: { datasets: [dataset] },
      options: {
        layout: { padding: { top: 8, bottom: 8, right: 225 } }, // room for the last column's labels
        plugins: { tooltip: { ...labelled(describe), displayColors: false } },
      },
    };
  },
};

function drawCharts() {
  Chart.defaults.set({
    animation: false,
    maintainAspectRatio: false,
    locale: "en",
    devicePixelRatio: Math.max(devicePixelRatio, 2), // sharp on paper too
    color: theme("muted"),
    borderColor: theme("rule"),
    font: { family: getComputedStyle(document.body).fontFamily },
    elements: { line: { borderWidth: 2 }, point: { radius: 2.5, hitRadius: 8 } },
    plugins: { legend: { position: "bottom", labels: { boxWidth: 10, boxHeight: 10 } } },
  });
  for (const canvas of document.querySelectorAll("canvas")) {
    const chart = charts[canvas.dataset.chart];
    Chart.getChart(canvas)?.destroy();
    new Chart(canvas, kinds[chart.kind](chart));
  }
}

// Paper is white and cannot be unfolded, and a canvas does not follow the print styles by itself.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
  document.documentElement.classList.add("printing");
  drawCharts();
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
  document.documentElement.classList.remove("printing");
  drawCharts();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
drawCharts();
