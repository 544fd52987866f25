import { every, get, showPicture } from "./common.js";

const element = (id) => document.getElementById(id);
const cards = new Map();

function cardFor(name) {
  if (!cards.has(name)) {
    const card = element("camera").content.firstElementChild.cloneNode(true);
    Object.assign(card.querySelector("a"), { textContent: name, href: `./?camera=${encodeURIComponent(name)}` });
    cards.set(name, element("cameras").appendChild(card));
  }
  return cards.get(name);
}

function showHealth(faults, otherwise) {
  element("health").textContent = faults.length ? `Needs attention. ${faults.join("; ")}` : otherwise;
  element("health").className = faults.length ? "bad" : "";
}

async function showCameras() {
  const { cameras, faults, backend } = await (await get("api/state")).json();
  showHealth(Object.entries(faults).map((fault) => fault.join(": ")), `All is well, on ${backend}.`);
  await Promise.all(Object.entries(cameras).map(([name, { state, door, fps, dropped }]) => {
    const card = cardFor(name);
    const text = state === "online" ? `online, ${fps.toFixed(0)} FPS, ${dropped} dropped, ${door}` : state;
    Object.assign(card.querySelector("span"), { textContent: text, className: state === "online" ? "" : "bad" });
    return showPicture(card.querySelector("img"), name, "blurred");
  }));
}

async function showCompliance() {
  const { first_hour: first, visits } = await (await get("api/compliance", 10000)).json();
  const hours = Array.from({ length: 24 }, () => ({ passed: 0, all: 0 }));
  const totals = new Map();
  for (const [start, verdict, count] of visits) {
    const hour = hours[Math.min((start - first) / 3600, 23)];
    hour.all += count;
    hour.passed += verdict === "pass" ? count : 0;
    totals.set(verdict, (totals.get(verdict) ?? 0) + count);
  }
  const all = hours.reduce((sum, hour) => sum + hour.all, 0);
  const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;
  const counts = [...totals].map(([verdict, count]) => `${count} ${verdict}`).join(", ");
  element("totals").textContent = all ? `${percent(totals.get("pass") ?? 0, all)} passed: ${counts}.` : "None yet.";

  const most = Math.max(1, ...hours.map((hour) => hour.all));
  element("hours").replaceChildren(...hours.map(({ passed, all }, index) => {
    const column = document.createElement("div");
    const [share, stopped, through, time] = ["span", "i", "b", "span"].map((tag) => column.appendChild(document.createElement(tag)));
    share.textContent = all ? percent(passed, all) : "";
    stopped.style.height = `${(140 * (all - passed)) / most}px`;
    through.style.height = `${(140 * passed) / most}px`;
    time.textContent = new Date(1000 * (first + 3600 * index)).toLocaleTimeString([], { timeStyle: "short", hourCycle: "h23" });
    column.title = `${passed} of ${all} passed`;
    return column;
  }));
}

every(500, showCameras, () => {
  showHealth(["The kiosk does not answer."]);
  element("cameras").replaceChildren();
  cards.clear();
});
every(5000, showCompliance, () => (element("totals").textContent = "The event log cannot be read."));
