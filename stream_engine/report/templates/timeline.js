// The price, the trades and the calls on a clock axis. Each view is drawn afresh from all that the page holds.
const MOST_TRADES = 1000, SAMPLED_TRADES = 100, CLOSE_UP_TRADES = 20, PIXELS_A_BAR = 6, SHORTEST_VIEW = 10;

// The first place in rising `values` that holds `value` or more.
function placeOf(values, value) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

const placesBetween = (start, end) => Array.from({ length: Math.max(end - start, 0) }, (_, i) => start + i);

class Timeline {
  constructor(figure, price, { calls, trades }, view) {
    this.place = figure.querySelector(".chart");
    this.remark = figure.querySelector(".remark");
    this.price = { ...price, ms: fromGaps(price.ms) };
    this.calls = { ...calls, ms: fromGaps(calls.ms) };
    const entry = fromGaps(trades.ms);
    this.trades = { ...trades, entry, exit: entry.map((ms, i) => ms + trades.held[i]) };
    const first = this.price.ms[0], last = Math.max(this.price.ms.at(-1), this.trades.exit.at(-1) ?? first);
    this.whole = [first, Math.max(last, first + SHORTEST_VIEW)];
    this.view = view ?? this.whole;

    const moves = {
      in: () => this.around(this.middle(), this.length / 3),
      out: () => this.around(sum(this.view) / 2, this.length * 3),
      earlier: () => this.around(this.view[0], this.length),
      later: () => this.around(this.view[1], this.length),
      trades: () => this.closeUp(),
      whole: () => this.whole,
    };
    for (const button of figure.querySelectorAll("button")) button.onclick = () => this.show(moves[button.value]());
    figure.querySelector("[value=trades]").disabled = !entry.length;
  }

  get length() {
    return this.view[1] - this.view[0];
  }

  async start() {
    await this.show(this.view);
    this.place.removeAllListeners("plotly_relayout");
    this.place.on("plotly_relayout", (change) => {
      const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (ends.includes(undefined)) return;
      const [start, end] = ends.map((text) => this.place._fullLayout.xaxis.r2l(text));
      this.show(this.around((start + end) / 2, end - start));
    });
    this.place.removeAllListeners("plotly_doubleclick");
    this.place.on("plotly_doubleclick", () => this.show(this.whole));
  }

  around(middle, wanted) {
    const [first, last] = this.whole, length = Math.min(Math.max(wanted, SHORTEST_VIEW), last - first);
    const start = Math.min(Math.max(middle - length / 2, first), last - length);
    return [Math.floor(start), Math.ceil(start + length)];
  }

  // Of the prices in view rather than of the clock, which might land in a night.
  middle() {
    const [start, end] = this.view.map((ms) => placeOf(this.price.ms, ms));
    return end - start > 2 ? this.price.ms[(start + end) >> 1] : sum(this.view) / 2;
  }

  // The run of trades in view that lie closest together, or of all if few are in view.
  closeUp() {
    const { entry, exit } = this.trades, run = Math.min(CLOSE_UP_TRADES, entry.length);
    const [start, end] = this.view.map((ms) => placeOf(entry, ms));
    const firsts = end - start >= run ? placesBetween(start, end - run + 1) : placesBetween(0, entry.length - run + 1);
    const length = (first) => exit[first + run - 1] - entry[first];
    const first = firsts.reduce((best, each) => (length(each) <= length(best) ? each : best));
    return this.around(entry[first] + length(first) / 2, 1.1 * length(first));
  }

  show(view) {
    this.view = view;
    const { entry, exit, entryPrice, exitPrice } = this.trades;
    const inView = placesBetween(placeOf(exit, view[0]), placeOf(entry, view[1] + 1));
    const every = inView.length > MOST_TRADES ? Math.ceil(inView.length / SAMPLED_TRADES) : 1;
    const drawn = inView.filter((_, i) => i % every === 0), prices = this.priceLine(), bars = this.callBars();
    this.remark.textContent = this.describe(inView.length, drawn.length);

    const heights = [...prices.y, ...drawn.flatMap((i) => [entryPrice[i], exitPrice[i]])];
    const low = least(heights), high = greatest(heights), margin = 0.06 * (high - low) || 1e-4 * high;
    const most = greatest([0, ...bars.flatMap((bar) => bar.customdata)]);
    const reach = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1].find((share) => share >= (most || 1)), label = `${reach * 100}%`;
    return plot(this.place, [prices, ...this.tradeMarks(drawn, "won"), ...this.tradeMarks(drawn, "lost"), ...bars], {
      dragmode: "zoom", hovermode: "closest", barmode: "overlay", showlegend: drawn.length > 0,
      xaxis: clock({ anchor: "y2", range: view.map(utc), fixedrange: false, hoverformat: "%Y-%m-%d %H:%M:%S.%L" }),
      yaxis: axis("", { domain: [0.24, 1], range: [low - margin, high + margin], tickformat: ".9~r", hoverformat: ".9~r" }),
      yaxis2: axis("", {
        domain: [0, 0.18], range: [-1.15 * reach, 1.15 * reach], tickvals: [-reach, 0, reach],
        ticktext: [`▼ ${label}`, "calls", `▲ ${label}`],
      }),
      annotations: most ? [] : [{
        text: this.view === this.whole ? "No call was made" : "No call in view",
        x: 0.5, y: 0.1, xref: "paper", yref: "paper", yanchor: "bottom", showarrow: false,
      }],
    });
  }

  describe(inView, drawn) {
    const { every, total } = this.trades, sentences = [];
    const advice = drawn < inView ? "; zoom in to see more" : "";
    if (!total) sentences.push("No trade was made in this time.");
    else if (every > 1) sentences.push(`${count(drawn)} of about ${count(inView * every)} trades in view are drawn${advice}.`);
    else if (advice) sentences.push(`${count(drawn)} of ${count(inView)} trades in view are drawn${advice}.`);
    else sentences.push(`${count(inView)} ${inView === 1 ? "trade" : "trades"} in view.`);
    const held = [
      every > 1 && `1 in ${count(every)} of the ${count(total)} trades (--trades writes all)`,
      this.price.every > 2 && `the high and the low of every ${count(this.price.every)} steps`,
    ].filter(Boolean);
    if (held.length) sentences.push(`To stay under 10 MB, this page holds only ${held.join(", and ")}.`);
    if (this.calls.ms.length && this.calls.width > 1 && this.calls.width > this.length / 20) sentences.push(`Calls are summed over ${count(this.calls.width / 1000)} s.`);
    return sentences.join(" ");
  }

  // From the price that stands as the view begins. Each column of pixels needs only its low, high and last.
  priceLine() {
    const { ms, value } = this.price, [from, to] = this.view, perPixel = this.length / this.place.clientWidth;
    const start = Math.max(placeOf(ms, from + 1) - 1, 0), end = Math.max(placeOf(ms, to + 1), 1);
    const places = [start];
    for (let i = start + 1; i < end;) {
      const edge = ms[i] + perPixel;
      let low = i, high = i;
      for (; i < end && ms[i] < edge; i++) {
        if (value[i] < value[low]) low = i;
        if (value[i] > value[high]) high = i;
      }
      places.push(...new Set([Math.min(low, high), Math.max(low, high), i - 1]));
    }
    return {
      x: [...places.map((i) => ms[i]), Math.min(to, ms.at(-1))].map(utc), y: [...places, end - 1].map((i) => value[i]),
      name: "price", mode: "lines", line: { color: colour("ink"), width: 1.2, shape: "hv" }, showlegend: false,
      hovertemplate: "%{y}<br>%{x} UTC<extra></extra>",
    };
  }

  // A triangle at each entry, and a line from there to the exit.
  tradeMarks(drawn, fate) {
    const { entry, exit, entryPrice, exitPrice, direction, net } = this.trades, color = colour(fate);
    const own = drawn.filter((i) => (net[i] > 0) === (fate === "won"));
    const story = (i) =>
      `${direction[i] > 0 ? "bought" : "sold"} at ${entryPrice[i]}, ${utc(entry[i]).slice(11)}<br>` +
      `left at ${exitPrice[i]}, ${utc(exit[i]).slice(11)}<br>${fate} ${Math.abs(net[i])} bps`;
    return [{
      x: own.flatMap((i) => [utc(entry[i]), utc(exit[i]), null]), y: own.flatMap((i) => [entryPrice[i], exitPrice[i], null]),
      mode: "lines", line: { color, width: 1.2 }, hoverinfo: "skip", legendgroup: fate, showlegend: false,
    }, {
      x: own.map((i) => utc(entry[i])), y: own.map((i) => entryPrice[i]), text: own.map(story), hoverinfo: "text",
      name: fate, legendgroup: fate, mode: "markers", showlegend: false,
      marker: {
        color, size: drawn.length * 4 > this.place.clientWidth ? 6 : 10, line: { color, width: 1.2 },
        symbol: own.map((i) => `triangle-${direction[i] > 0 ? "up" : "down"}${fate === "won" ? "" : "-open"}`),
      },
    }, {
      // The legend would show the first triangle, as if its direction meant the same as its colour.
      x: [null], y: [null], name: fate, legendgroup: fate, mode: "markers",
      marker: { color, size: 9, symbol: fate === "won" ? "circle" : "circle-open" },
    }];
  }

  // Each bar covers exactly the stretch of time whose steps it counts.
  callBars() {
    const { ms, steps, ups, downs } = this.calls, spans = new Map();
    const wanted = (this.length * PIXELS_A_BAR) / this.place.clientWidth;
    const width = Math.max(this.calls.width, 2 ** Math.round(Math.log2(wanted)));
    const startOf = (time) => Math.floor(time / width) * width;
    for (const i of placesBetween(placeOf(ms, startOf(this.view[0])), placeOf(ms, startOf(this.view[1]) + width))) {
      const span = spans.get(startOf(ms[i])) ?? { steps: 0, up: 0, down: 0 };
      spans.set(startOf(ms[i]), { steps: span.steps + steps[i], up: span.up + ups[i], down: span.down + downs[i] });
    }
    return [["up", 1], ["down", -1]].map(([name, sign]) => {
      const shares = [...spans.values()].map((span) => span[name] / span.steps);
      return {
        type: "bar", name, x: [...spans.keys()].map(utc), offset: 0, width, y: shares.map((share) => sign * share),
        customdata: shares, yaxis: "y2", marker: { color: colour(name), line: { width: 0 } }, showlegend: false,
        hovertemplate: `%{customdata:.1%} of steps called ${name}<extra></extra>`,
      };
    });
  }
}
