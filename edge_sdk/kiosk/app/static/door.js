import { every, get, showPicture } from "./common.js";

const picture = document.getElementById("picture");
const words = document.getElementById("words");
let camera = new URLSearchParams(location.search).get("camera");
let wording = { fault: "Out of service" };

function show(tone, key = tone) {
  const text = Object.hasOwn(wording, key) ? wording[key] : wording.stop;
  document.body.dataset.tone = tone;
  if (words.textContent !== text) words.textContent = text;
}

async function showVerdict() {
  const report = await (await get("api/state")).json();
  wording = report.wording;
  camera ??= Object.keys(report.cameras)[0];
  const { state, door } = report.cameras[camera];
  if (state !== "online" || report.faults.model) show("fault");
  else show(["idle", "checking", "pass", "unsure"].includes(door) ? door : "stop", door);
}

every(100, showVerdict, () => show("fault"));
every(66, async () => camera && showPicture(picture, camera, "live"), () => (picture.hidden = true));
