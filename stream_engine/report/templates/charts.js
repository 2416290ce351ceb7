// The small charts. Each gives its traces and layout, or nothing if it has nothing to draw.
const SERIES = {
  engine: "blue", "base rate": "coin", momentum: "amber", reversal: "down",
  receptors: "amber", network: "blue", neighbours: "won", extra: "down", coin: "coin",
};

const marked = (x, y, name) => ({
  x: [x], y: [y], name, mode: "markers", hoverinfo: "skip", showlegend: true,
  marker: { size: 15, symbol: "circle-open", color: colour("ink"), line: { width: 2 } },
});

const CHARTS = {
  equity({ equity, drawdown }) {
    if (!equity.ms.length) return;
    const hovertemplate = "%{y} bps<br>%{x} UTC<extra></extra>";
    return [[
      stairs(times(equity.ms), equity.value, "blue", { name: "total", hovertemplate }),
      stairs(times(drawdown.ms), drawdown.value, "lost", { name: "drawdown", hovertemplate, yaxis: "y2", fill: "tozeroy" }),
    ], {
      xaxis: clock({ anchor: "y2" }), yaxis: basisPoints("bps", { domain: [0.36, 1], rangemode: "tozero" }),
      yaxis2: basisPoints("", { domain: [0, 0.27], nticks: 3, rangemode: "nonpositive" }),
    }];
  },

  skill({ skill }) {
    if (skill.ms.length < 2) return;
    const lines = Object.entries(skill.lines).reverse().map(([name, y]) =>
      stairs(times(skill.ms), y, SERIES[name], { name, legendrank: name === "engine" ? 1 : 2 }));
    return [lines, { hovermode: "x unified", xaxis: clock(), yaxis: percents("skill", { rangemode: "tozero" }) }];
  },

  latency({ latency }) {
    if (!latency.label.length) return;
    const bars = {
      type: "bar", x: latency.label, y: latency.net, customdata: latency.trades, showlegend: false,
      marker: { color: latency.net.map((net) => colour(net > 0 ? "won" : "lost")) },
      error_y: { array: latency.margin, color: colour("faint"), thickness: 1 },
      hovertemplate: "%{y} bps a trade at %{x}<br>%{customdata:,} trades<extra></extra>",
    };
    const stated = marked(latency.stated, latency.net[latency.label.indexOf(latency.stated)], "as stated");
    return [[bars, stated], { showlegend: true, xaxis: axis("latency", { type: "category" }), yaxis: basisPoints("net bps a trade") }];
  },

  cost({ cost }) {
    if (cost.gross === null) return;
    const highest = 1.5 * Math.max(cost.stated, Math.abs(cost.gross), 0.1), x = [...Array(31).keys()].map((i) => (i * highest) / 30);
    const net = (gross) => x.map((each) => gross - each);
    const band = (cost.interval ?? []).map((gross, i) => ({
      ...guide(x, net(gross)), line: { width: 0 }, fill: i ? "tonexty" : "none", fillcolor: colour("shade"),
    }));
    return [[
      ...band,
      line(x, net(cost.gross), "blue", { showlegend: false, hovertemplate: "%{y} bps a trade at a cost of %{x}<extra></extra>" }),
      marked(cost.stated, cost.gross - cost.stated, "as stated"),
    ], {
      showlegend: true, xaxis: basisPoints("cost of a round trip, bps", { zeroline: false }),
      yaxis: basisPoints("net bps a trade", { rangemode: "tozero" }),
    }];
  },

  reliability({ reliability: { forecast, rose, outcomes } }) {
    if (!outcomes.length) return;
    const reach = Math.max(0.05, ...[...forecast, ...rose].map((p) => Math.abs(p - 0.5))) + 0.04;
    const range = [0.5 - reach, 0.5 + reach];
    return [[
      line(forecast, rose, "blue", {
        mode: "lines+markers", customdata: outcomes, showlegend: false,
        marker: { size: outcomes.map((each) => 5 + 13 * Math.sqrt(each / greatest(outcomes))), opacity: 1, line: { width: 0 } },
        hovertemplate: "forecast %{x}, rose %{y}<br>%{customdata:,} outcomes<extra></extra>",
      }),
      guide([0, 1], [0, 1]),
    ], { xaxis: percents("forecast chance of a rise", { range }), yaxis: percents("share that rose", { range }) }];
  },

  accuracy({ accuracy: { coverage, accuracy, confidence } }) {
    if (!coverage.length) return;
    return [[
      line(coverage, accuracy, "blue", {
        mode: "lines+markers", marker: { size: 4 }, customdata: confidence, showlegend: false,
        hovertemplate: "%{y} right on %{x} of outcomes<br>confidence %{customdata:.1%} or more<extra></extra>",
      }),
      guide([0, 1], [0.5, 0.5]),
    ], { xaxis: percents("share of forecasts kept", { range: [-0.02, 1.02] }), yaxis: percents("right") }];
  },

  weights({ models }) {
    if (models.ms.length < 2) return;
    const areas = Object.entries(models.shares).map(([name, y]) =>
      ({ x: times(models.ms), y, name, stackgroup: "all", mode: "lines", line: { width: 0, shape: "hv" }, fillcolor: colour(SERIES[name] ?? "lost") }));
    return [areas, { hovermode: "x unified", xaxis: clock(), yaxis: percents("share", { range: [0, 1] }) }];
  },

  network({ models }) {
    if (models.ms.length < 2) return;
    const size = stairs(times(models.ms), models.nodes, "blue", { hovertemplate: "%{y} nodes<br>%{x} UTC<extra></extra>" });
    return [[size], { xaxis: clock(), yaxis: axis("nodes", { range: [0, 1.1 * Math.max(...models.nodes, 5)] }) }];
  },
};
