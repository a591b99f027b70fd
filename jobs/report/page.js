// A missed night writes no report, so only the reader's clock can tell.
const old = document.getElementById("old");
const hours = (Date.now() - Date.parse(old.dataset.written)) / 36e5;
old.textContent = `This report is ${Math.round(hours)} hours old: a nightly run was missed, or this is an old copy.`;
old.hidden = hours <= old.dataset.hours;

function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Plots are drawn as they come into view, so that a large fleet opens at once.
const watcher = new IntersectionObserver(async (entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    watcher.unobserve(target);
    const asset = target.closest(".asset");
    asset.figures ??= unpack(asset.dataset.figures);
    const { data, layout } = (await asset.figures)[target.dataset.index];
    const frame = { margin: { l: 10, r: 10, t: 16, b: 10 }, font: { family: "system-ui, sans-serif" } };
    if (matchMedia("(pointer: coarse)").matches) frame.dragmode = false; // a finger scrolls the page
    await Plotly.newPlot(target, data, { ...layout, ...frame }, { responsive: true, displayModeBar: false });
  }
}, { rootMargin: "300px" });
document.querySelectorAll(".plot").forEach((plot) => watcher.observe(plot));

for (const link of document.querySelectorAll("#fleet a")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
