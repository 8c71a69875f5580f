// What is always in view: the mode, why the robot stands, a few gauges, and the stop button.

import { attempt, byId, capitalised, html, notify, percent, show } from "./dom.js";
import { pathAhead, pathLength } from "./geometry.js";

const MODE_TONES = { stopped: "bad", idle: "good", driving: "busy" };
const FIX_TONES = { tracking: "good", unsure: "warn", lost: "bad" };

export function setUpHeader(link, letGo) {
  function stop() {
    letGo();
    if (!link.online) notify("There is no link, so the robot has NOT stopped. Use its own stop button.");
    link.ask("stop").catch((error) => notify(`The stop may not have arrived. ${error.message}`));
  }
  // On the press, not the release; and a second finger makes no click while the first holds the pad.
  byId("stop").onpointerdown = stop;
  byId("stop").onclick = (event) => event.detail === 0 && stop();
  addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && stop());
  byId("resume").onclick = () => attempt(byId("resume"), () => link.ask("resume"));

  return (state) => {
    const [mode, tone, sentence] = link.online ? condition(state) : ["Offline", "bad", offline(link)];
    document.title = `${mode} · placecell`;
    byId("mode").dataset.tone = tone;
    show(byId("mode"), mode, () => mode);
    show(byId("standing"), sentence, () => sentence);
    byId("resume").hidden = !link.online || state.health.armed;
    if (!state) return;
    const readings = gauges(state);
    show(byId("gauges"), readings, () =>
      readings.map(([name, value, tone, style]) =>
        html("div", { class: style }, html("dt", {}, name), html("dd", { "data-tone": tone }, value))));
  };
}

const offline = (link) =>
  link.refused
    ? "The robot no longer takes this key. Ask its owner for a new link."
    : "No link to the robot. A job under way goes on. Trying again…";

function condition({ health, route, pose }) {
  const teaching = health.teaching && health.mode !== "by_hand";
  const name = teaching ? "teaching" : health.mode === "idle" && health.job ? "waiting" : health.mode;
  const [mode, tone] = [capitalised(name), MODE_TONES[name] ?? "warn"];
  if (health.standing) return [mode, tone, health.standing];
  if (health.mode !== "driving" || !route.station || !pose) return [mode, tone, "Moving while the control is held."];
  return [mode, tone, `On its way to “${route.station}”, ${Math.ceil(pathLength(pathAhead(route.path, pose)))} m to go.`];
}

function gauges({ health, pose }) {
  const { localisation, confidence, battery_percent: charge, charging } = health;
  const fix = localisation === "lost" ? "Lost" : `${capitalised(localisation)} ${percent(confidence)}`;
  return [
    ["Speed", pose ? `${Math.abs(pose.speed).toFixed(2)} m/s` : "–", "", "wide-only"],
    ["Position", fix, FIX_TONES[localisation]],
    [charging ? "Charging" : "Battery", charge === null ? "–" : `${charge}%`, charge !== null && charge < 20 && !charging ? "bad" : ""],
  ];
}
