// Small parts that several views share.

import { Refusal } from "./http.js";
import { byId, html, show, showOptions } from "./dom.js";
import { dateTime, plain, satelliteName } from "./format.js";

// Each tone has a mark, so colour is never the only signal.
const MARKS = { good: "✓", busy: "▸", warn: "?", bad: "✕", dim: "○" };

export const badge = (tone, text) =>
  html("span", { class: `badge ${tone}` },
    html("span", { "aria-hidden": true }, `${MARKS[tone]} `), html("span", {}, text));

export const orNone = (items, text, tag = "li") =>
  items.length ? items : html(tag, { class: "dim" }, text);

export const valueList = (values) =>
  html("dl", { class: "pairs" }, Object.entries(values).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, plain(value)))));

export const eventLine = (event, status) =>
  html("li", {},
    html("small", {},
      [dateTime(event.utc_s), event.node_id === null ? "Station" : satelliteName(event.node_id, status),
        event.kind].join(" · ")),
    html("div", {}, event.text));

export const offerSatellites = (select, status) =>
  showOptions(select, status.satellites.map((each) => [each.node_id, each.name]));

/** The second step before something hazardous. Going back is the default. */
export function confirmed(title, text, yesLabel) {
  const dialog = byId("question");
  byId("question-title").textContent = title;
  byId("question-text").textContent = text;
  byId("question-yes").textContent = yesLabel;
  dialog.returnValue = "";
  // Not showModal(), which would put the transmit switch out of reach too.
  const [opener, behind] = [document.activeElement, document.querySelectorAll("main, nav")];
  const onKey = (event) => event.key === "Escape" && dialog.close();
  for (const part of behind) part.inert = true;
  addEventListener("keydown", onKey);
  dialog.show();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("keydown", onKey);
      for (const part of behind) part.inert = false;
      opener.focus();
      resolve(dialog.returnValue === "yes");
    };
  });
}

const explain = (error) =>
  error instanceof Refusal ? error.message : "The console did not answer, so this may or may not be done.";

function showNotice(text) {
  const dismiss = html("button", { onclick: () => show(byId("notice")) }, "Dismiss");
  show(byId("notice"), html("div", { class: "warning" }, `✕ ${text}`, dismiss));
}

export const refreshNow = () => dispatchEvent(new Event("refresh"));

/** A handler that does `work`, and says what came of it in `outcome` or else in a notice. */
export function action(work, outcome) {
  return async (event) => {
    event.preventDefault();
    // The second half of a double click would undo a switch or queue a command twice.
    if (event.detail > 1) return;
    try {
      const report = await work(event);
      if (outcome) show(outcome, report && html("span", { class: "good" }, `✓ ${report}`));
    } catch (error) {
      if (outcome) show(outcome, html("span", { class: "bad" }, `✕ ${explain(error)}`));
      else showNotice(explain(error));
    }
    refreshNow();
  };
}

/** Like `action`, for a form that must not be sent again while it waits for the answer. */
export function onSubmit(form, work, outcome) {
  const submit = action(work, outcome);
  let waiting = false;
  form.onclick = (event) => {
    if (event.detail > 1 && event.target.type === "submit") event.preventDefault();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (waiting) return;
    waiting = true;
    await submit(event);
    waiting = false;
  };
}

export const button = (label, work, attributes = {}) =>
  html("button", { "data-key": label, onclick: action(work), ...attributes }, label);
