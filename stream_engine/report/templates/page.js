// Shows the symbol and horizon that the address names, as in #2/0, in the chosen theme.
let shown = { symbol: -1, timeline: null }, drawing = Promise.resolve(), waiting = 0;

// Each holds a line of JSON for each symbol.
async function unpack(id) {
  const bytes = Uint8Array.from(atob(one(id).textContent), (letter) => letter.charCodeAt(0));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
  return text.split("\n").slice(0, -1);
}
const stored = Promise.all([unpack("#details"), unpack("#timelines")]);

async function draw(scroll) {
  const [details, timelines] = await stored;
  const [symbol, horizon] = (/^#(\d+)\/(\d)$/.exec(location.hash) ?? /^#(\d+)\/(\d)$/.exec(one("main").dataset.first))
    .slice(1).map(Number);
  const detail = details[symbol] && JSON.parse(details[symbol])[horizon];
  if (!detail) return;
  const { price, horizons } = JSON.parse(timelines[symbol]);

  for (const [name, html] of Object.entries(detail.parts)) one(`#${name}`).innerHTML = html; // escaped by Jinja
  one("#table [aria-current]")?.removeAttribute("aria-current");
  one(`#table a[href="#${symbol}/${horizon}"]`)?.closest("tr").setAttribute("aria-current", "true");
  if (scroll) one("main").scrollIntoView();

  const hasPrices = showOrExplain(one("#timeline"), price.ms.length > 0);
  const view = shown.symbol === symbol && shown.timeline?.view !== shown.timeline?.whole ? shown.timeline.view : null;
  shown = { symbol, timeline: hasPrices ? new Timeline(one("#timeline"), price, horizons[horizon], view) : null };
  await shown.timeline?.start();
  for (const figure of all("[data-chart]")) {
    const [traces, layout] = CHARTS[figure.dataset.chart]({ ...horizons[horizon], ...detail }) ?? [];
    if (showOrExplain(figure, traces)) await plot(figure.querySelector(".chart"), traces, layout);
  }
}

function showOrExplain(figure, hasData) {
  figure.classList.toggle("is-empty", !hasData);
  return hasData;
}

function redraw(scroll) {
  if (!one("main")) return;
  one("main").ariaBusy = ++waiting > 0;
  drawing = drawing.then(() => draw(scroll)).catch(reportError).then(() => (one("main").ariaBusy = --waiting > 0));
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  one("#theme").textContent = dark ? "Light theme" : "Dark theme";
}

function changeTheme(dark) {
  setTheme(dark);
  redraw(false);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => changeTheme(prefersDark.matches);
one("#theme").onclick = () => changeTheme(document.documentElement.dataset.theme !== "dark");
setTheme(prefersDark.matches);

// The browser keeps the place where the link was pressed, so that Back returns to it.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (link.hash === "#table") return one("#overview").scrollIntoView();
  if (link.hash !== location.hash) history.pushState(null, "", link.hash);
  redraw(true);
});
addEventListener("hashchange", () => redraw(false));
redraw(location.hash !== "");
