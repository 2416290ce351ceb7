"use strict";
// Plotly reads markup in its labels, so it is given numbers and our own words, never a symbol's name.
const style = getComputedStyle(document.documentElement);
const [INK, FAINT, LINE, BLUE, UP, DOWN] = ["ink", "faint", "line", "blue", "up", "down"]
  .map((name) => style.getPropertyValue(`--${name}`).trim());
const COLOURS = {
  engine: BLUE, "base rate": "#98a4b0", momentum: "#d99a1c", reversal: "#8d5bb5",
  receptors: "#d99a1c", network: BLUE, neighbours: UP, extra: "#8d5bb5", coin: "#c3cbd3",
};
const MOST_MARKERS = 60;

const times = (ms) => ms.map((each) => new Date(each).toISOString().replace("T", " ").slice(0, -1));
const axis = (title, more) => ({
  title: { text: title, standoff: 6 }, gridcolor: LINE, zerolinecolor: "#aab4be", automargin: true, ...more,
});
const percents = (title, more) => axis(title, { tickformat: ".3~%", hoverformat: ".2%", ...more });
const steps = (more) => axis("step", { hoverformat: ",", ...more });
const prices = (more) => axis("price", { tickformat: ".9~g", hoverformat: ".9~g", ...more });
const line = (x, y, color, more) => ({ x, y, mode: "lines", line: { color, width: 2 }, ...more });
const guide = (x, y) => ({
  x, y, mode: "lines", line: { color: FAINT, width: 1, dash: "dot" }, hoverinfo: "skip", showlegend: false,
});

function priceLine(data, shape) {
  return line(data.step, data.price, INK, {
    line: { color: INK, width: 1.2, shape }, text: times(data.ms), showlegend: false,
    hovertemplate: "%{y} at step %{x}<br>%{text} UTC<extra></extra>",
  });
}

function callMarkers(data, places, direction, name) {
  return {
    x: places.map((i) => data.step[i]), y: places.map((i) => data.price[i]), mode: "markers", name, hoverinfo: "skip",
    marker: { symbol: direction > 0 ? "triangle-up" : "triangle-down", color: direction > 0 ? UP : DOWN, size: 8 },
  };
}

const placesWhere = (values, test) => [...values.keys()].filter((i) => test(values[i], i));
const thinned = (places) => places.filter((_, i) => i % Math.ceil(places.length / MOST_MARKERS) === 0);

// Each gives a chart's traces and layout.
const CHARTS = {
  price({ price: data }) {
    const edge = { mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
    const bars = (shares, sign, color, name) => ({
      type: "bar", x: data.step, y: shares.map((share) => sign * share), customdata: shares, yaxis: "y2",
      marker: { color, line: { width: 0 } }, showlegend: false,
      hovertemplate: `%{customdata:.1%} called ${name}<extra></extra>`,
    });
    const most = Math.max(...data.up, ...data.down);
    const reach = Math.max(Math.ceil(most * 10) / 10, 0.1), label = `${Math.round(reach * 100)}%`;
    return [[
      { x: data.step, y: data.high, ...edge },
      { x: data.step, y: data.low, ...edge, fill: "tonexty", fillcolor: "#d5dce4" },
      priceLine(data, "linear"),
      callMarkers(data, thinned(placesWhere(data.up, (up, i) => up > data.down[i])), 1, "calls mostly up"),
      callMarkers(data, thinned(placesWhere(data.up, (up, i) => up < data.down[i])), -1, "calls mostly down"),
      bars(data.up, 1, UP, "up"),
      bars(data.down, -1, DOWN, "down"),
    ], {
      barmode: "overlay", bargap: 0, xaxis: steps({ anchor: "y2" }), yaxis: prices({ domain: [0.3, 1] }),
      yaxis2: axis("calls", {
        domain: [0, 0.23], range: [-reach, reach], tickvals: [-reach, 0, reach], fixedrange: true,
        ticktext: [`▼ ${label}`, "0", `▲ ${label}`],
      }),
      annotations: most ? [] : [remark("No call was made", 0.16)],
    }];
  },

  closeUp({ closeUp: data }) {
    const calls = (direction, name) =>
      callMarkers(data, placesWhere(data.direction, (each) => each === direction), direction, name);
    return [[calls(1, "call up"), calls(-1, "call down"), priceLine(data, "hv")], {
      xaxis: steps({ tickformat: "," }), yaxis: prices(),
    }];
  },

  skill({ skill: data }) {
    const lines = Object.entries(data.lines).reverse().map(([name, y]) => line(data.step, y, COLOURS[name], { name }));
    // The first few outcomes swing widely, and would flatten the rest.
    const settled = [0, ...lines.flatMap(({ y }) => y.slice(y.length / 10))];
    const low = Math.min(...settled), high = Math.max(...settled), margin = 0.1 * (high - low) + 1e-4;
    const yaxis = percents("skill", { range: [low - margin, high + margin] });
    return [lines, { hovermode: "x unified", xaxis: steps(), yaxis, legend: { ...LEGEND, traceorder: "reversed" } }];
  },

  reliability({ reliability: data }) {
    const reach = Math.max(0.05, ...[...data.forecast, ...data.rose].map((p) => Math.abs(p - 0.5))) + 0.04;
    const range = [0.5 - reach, 0.5 + reach], most = Math.max(...data.outcomes);
    return [[
      line(data.forecast, data.rose, BLUE, {
        mode: "lines+markers", customdata: data.outcomes, showlegend: false,
        marker: { size: data.outcomes.map((count) => 5 + 13 * Math.sqrt(count / most)), opacity: 1 },
        hovertemplate: "forecast %{x}, rose %{y}<br>%{customdata:,} outcomes<extra></extra>",
      }),
      guide([0, 1], [0, 1]),
    ], { xaxis: percents("forecast chance of a rise", { range }), yaxis: percents("share that rose", { range }) }];
  },

  accuracy({ accuracy: data }) {
    return [[
      line(data.coverage, data.accuracy, BLUE, {
        mode: "lines+markers", marker: { size: 4 }, customdata: data.confidence, showlegend: false,
        hovertemplate: "%{y} right on %{x} of outcomes<br>confidence %{customdata:.1%} or more<extra></extra>",
      }),
      guide([0, 1], [0.5, 0.5]),
    ], { xaxis: percents("share of forecasts kept", { range: [-0.02, 1.02] }), yaxis: percents("accuracy") }];
  },

  weights({ models: data }) {
    const areas = Object.entries(data.shares).map(([name, y]) =>
      ({ x: data.step, y, name, stackgroup: "all", mode: "none", fillcolor: COLOURS[name] }));
    return [areas, { hovermode: "x unified", xaxis: steps(), yaxis: percents("share", { range: [0, 1] }) }];
  },

  network({ models: data }) {
    const size = line(data.step, data.nodes, BLUE, {
      line: { color: BLUE, shape: "hv" }, hovertemplate: "%{y} nodes at step %{x}<extra></extra>",
    });
    return [[size], { xaxis: steps(), yaxis: axis("nodes", { range: [0, 1.1 * Math.max(...data.nodes, 5)] }) }];
  },
};

const LEGEND = { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" };

function remark(text, y) {
  return { text, x: 0.5, y, xref: "paper", yref: "paper", showarrow: false, font: { color: FAINT } };
}

function draw(section) {
  const data = JSON.parse(section.querySelector("script").textContent);
  for (const place of section.querySelectorAll("[data-chart]")) {
    const [traces, layout] = CHARTS[place.dataset.chart](data);
    const hasData = traces.some((trace) => trace.hoverinfo !== "skip" && trace.x.length);
    Plotly.newPlot(place, traces, {
      font: { family: "system-ui, sans-serif", size: 12, color: FAINT }, margin: { l: 8, r: 8, t: 30, b: 8 },
      legend: LEGEND, annotations: hasData ? [] : [remark("Too few outcomes to draw", 0.7)], ...layout,
    }, { responsive: true, displayModeBar: false });
  }
}

function showChosenSymbol() {
  const sections = [...document.querySelectorAll("section")];
  const chosen = sections.find((section) => section.dataset.link === location.hash) ?? sections[0];
  if (!chosen) return;
  document.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  for (const section of sections) section.hidden = section !== chosen;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === chosen.dataset.link ? "true" : null;
  }
  draw(chosen);
}

addEventListener("hashchange", showChosenSymbol);
showChosenSymbol();
