// What all charts share. Plotly reads markup in its labels, so it is given numbers and our own words only.
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const count = (number) => number.toLocaleString("en");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

// Plotly would read a number as local time, and takes text as it is.
const utc = (ms) => new Date(ms).toISOString().replace("T", " ").slice(0, -1);

// Times are stored as the gaps between them.
function fromGaps(gaps) {
  let ms = 0;
  return gaps.map((gap) => (ms += gap));
}
const times = (gaps) => fromGaps(gaps).map(utc);

const axis = (title, more) => ({
  title: { text: title, standoff: 6 }, gridcolor: colour("line"), zerolinecolor: colour("coin"),
  automargin: true, ticklabelstandoff: 4, fixedrange: true, ...more,
});
const percents = (title, more) => axis(title, { tickformat: ".3~%", hoverformat: ".2%", ...more });
const basisPoints = (title, more) => axis(title, { hoverformat: ",.4~r", exponentformat: "none", ...more });
const clock = (more) => axis("", { type: "date", tickangle: 0, nticks: innerWidth < 700 ? 4 : 6, ...more });

const line = (x, y, name, more) => ({ x, y, mode: "lines", line: { color: colour(name), width: 2 }, ...more });
const stairs = (x, y, name, more) => line(x, y, name, { line: { color: colour(name), width: 1.6, shape: "hv" }, ...more });
const guide = (x, y) => ({
  x, y, mode: "lines", line: { color: colour("faint"), width: 1, dash: "dot" }, hoverinfo: "skip", showlegend: false,
});

function plot(place, traces, layout) {
  return Plotly.react(place, traces, {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("faint") },
    paper_bgcolor: "transparent", plot_bgcolor: "transparent", margin: { l: 4, r: 12, t: 12, b: 4 },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("coin"), font: { color: colour("ink") } },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    dragmode: false, ...layout,
  }, { responsive: true, displayModeBar: false, doubleClick: false, showTips: false });
}

// Plotly never learns of a finger, so a swipe scrolls the page. A tap still reaches it, as a click.
addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
