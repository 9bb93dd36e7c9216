// The commands view: a form made from the dictionary, and the queue.

import { get, send } from "./http.js";
import { byId, html, show, showOptions } from "./dom.js";
import { ago, dateTime, inputUtcS, satelliteName } from "./format.js";
import { badge, button, confirmed, offerSatellites, onSubmit, orNone, valueList } from "./widgets.js";

const TONES = {
  queued: "dim", sent: "busy", accepted: "busy", done: "good",
  failed: "bad", expired: "bad", unknown: "warn", cancelled: "dim",
};

let dictionary = null;
// The last request, until the console says that it is queued.
let unsettled = null;

const chosenCommand = () => dictionary.find((command) => command.name === byId("command-name").value);
const callText = ({ name, args }) => [name, ...Object.entries(args).map((pair) => pair.join("="))].join(" ");
const freshKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function argumentField({ name, kind, low, high, choices }) {
  if (kind === "choice") {
    const options = ["", ...choices].map((value) => html("option", { value }, value || "Choose…"));
    return html("label", {}, name, html("select", { name, required: "" }, options));
  }
  if (kind === "text") {
    return html("label", {}, `${name} (at most ${high} bytes)`, html("input", { name, maxlength: high }));
  }
  return html("label", {}, `${name} (${low} to ${high})`,
    html("input", { name, type: "number", min: low, max: high, required: "" }));
}

function showArguments() {
  const { summary, hazardous, args } = chosenCommand();
  show(byId("command-summary"), hazardous && html("b", { class: "warn" }, "⚠ Hazardous. "), summary);
  byId("command-args").replaceChildren(...args.map(argumentField));
}

async function queueCommand() {
  const command = chosenCommand();
  const entered = new FormData(byId("command-form"));
  const satellite = byId("command-satellite").selectedOptions[0];
  const request = {
    node_id: Number(satellite.value),
    name: command.name,
    args: Object.fromEntries(command.args.map(({ name, kind }) =>
      [name, kind === "integer" ? Number(entered.get(name)) : entered.get(name)])),
    at_utc_s: inputUtcS(byId("command-at")),
    confirmed: command.hazardous,
  };
  const when = request.at_utc_s === null ? "" : `, to run at ${dateTime(request.at_utc_s)} UTC`;
  const description = `${callText(request)} for ${satellite.text}${when}`;
  const question = `Queue ${description}? ${command.summary}`;
  if (command.hazardous && !(await confirmed("⚠ Hazardous command", question, "Confirm and queue"))) {
    return "";
  }
  // Trying again after a lost answer repeats the key, so the command cannot be queued twice.
  if (unsettled?.description !== description) unsettled = { description, key: freshKey() };
  await send("POST", "commands", { ...request, key: unsettled.key });
  unsettled = null;
  return `Queued ${description}.`;
}

function commandCard(record, status) {
  const facts = [
    `#${record.id}`, satelliteName(record.node_id, status), ago(record.history.at(-1)[1], status),
    record.at_utc_s !== null && `runs at ${dateTime(record.at_utc_s)}`,
    record.state === "queued" && `expires ${dateTime(record.expires_utc_s)}`,
  ];
  return html("li", { class: "card stack", "data-key": record.id },
    html("div", { class: "row" },
      badge(TONES[record.state], record.state),
      html("b", {}, callText(record)),
      html("small", { class: "grow" }, facts.filter(Boolean).join(" · ")),
      record.state === "queued" && button("Cancel", () => send("DELETE", `commands/${record.id}`))),
    record.reason && html("p", {}, record.reason),
    html("small", {}, record.history.map(([state, utcS]) => `${state} ${dateTime(utcS)}`).join(" → ")),
    Object.keys(record.reply).length > 0 &&
      html("details", {}, html("summary", {}, "Reply"), valueList(record.reply)));
}

export async function refreshCommands(status) {
  offerSatellites(byId("command-satellite"), status);
  if (!dictionary) {
    dictionary = await get("dictionary");
    showOptions(byId("command-name"),
      dictionary.map(({ name, hazardous }) => [name, hazardous ? `${name} (hazardous)` : name]));
    showArguments();
  }
  const cards = (await get("commands")).map((record) => commandCard(record, status));
  show(byId("queue"), orNone(cards, "No commands yet. One queued now waits for the next pass."));
}

byId("command-name").onchange = showArguments;
onSubmit(byId("command-form"), queueCommand, byId("command-outcome"));
