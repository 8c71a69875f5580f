// Wires the page's parts to the link.

import { setUpDeliveries } from "./deliveries.js";
import { byId } from "./dom.js";
import { setUpHeader } from "./header.js";
import { setUpLearning } from "./learning.js";
import { Link } from "./link.js";
import { LiveMap } from "./map.js";
import { setUpPad } from "./pad.js";
import { setUpRobot } from "./robot.js";
import { setUpTeaching } from "./teaching.js";

const link = new Link();
const map = new LiveMap(link);
const showHeader = setUpHeader(link, setUpPad(link));
const panels = {
  deliver: setUpDeliveries(link, map),
  teach: setUpTeaching(link, map),
  learning: setUpLearning(link),
  robot: setUpRobot(link),
};
const tabs = document.querySelectorAll("[role=tab]");
const { body } = document;

function render() {
  body.classList.toggle("offline", !link.online);
  body.dataset.right = link.welcome.right;
  showHeader(link.state);
  if (link.state) panels[body.dataset.tab](link.state);
}

function open(name) {
  body.dataset.tab = name;
  // This also takes the key out of the address. The daemon has put it in a cookie.
  history.replaceState(null, "", `${location.pathname}#${name}`);
  for (const tab of tabs) {
    tab.ariaSelected = tab.dataset.tab === name;
    byId(`${tab.dataset.tab}-panel`).hidden = tab.dataset.tab !== name;
  }
  if (name !== "teach") byId("zone-add").reset();
  if (link.state) render();
}

const asked = Object.keys(panels).find((name) => location.hash === `#${name}`);
for (const tab of tabs) tab.onclick = () => open(tab.dataset.tab);
link.addEventListener("snapshot", ({ detail: state }) => {
  if (link.welcome.right !== "operate") open(asked && asked !== "teach" ? asked : "deliver");
  else if (!asked && (state.health.teaching || !state.map.places.length)) open("teach");
}, { once: true });
link.on("change", render);
open(asked ?? "deliver");
link.connect();
