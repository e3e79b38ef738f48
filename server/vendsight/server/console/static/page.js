// What every page has: confirmation before a grave step, and parts that keep themselves up to date.

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A product that is picked counts once, and one that is taken off not at all.
document.addEventListener("change", ({ target }) => {
  if (!target.dataset.counts) return;
  const counts = [...target.closest("tr").querySelectorAll("input")];
  if (!target.value) counts.forEach((count) => (count.value = 0));
  else if (counts.every((count) => !Number(count.value))) counts.find((count) => count.name === target.dataset.counts).value = 1;
});

document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (history.length < 2) return;
  event.preventDefault();
  history.back();
});

const live = document.querySelector("[data-live]");
let shown = live?.innerHTML;

async function refresh() {
  if (document.hidden) return;
  const reply = await fetch(location.href).catch(() => null);
  if (!reply?.ok) return;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("[data-live]");
  if (!fresh || fresh.innerHTML === shown) return;
  shown = fresh.innerHTML;
  live.replaceChildren(...fresh.childNodes);
}

if (live) setInterval(refresh, 1000 * live.dataset.live);
