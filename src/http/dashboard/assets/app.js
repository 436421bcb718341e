// Keeps a page fresh, sends its forms, and shows times in the browser's zone.
"use strict";

const $ = (selector) => document.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

const REFRESH_TIMEOUT_MS = 8000;
const ACTION_TIMEOUT_MS = 120000;
// For this long, a button that has just moved takes no tap, and a form that was just sent is not sent again.
const SETTLE_MS = 700;
const GOOD_NOTICE_MS = 6000;
const MAX_LOG_ROWS = 500;

// Times

function formatCountdown(at) {
  const seconds = Math.max(0, Math.round((at - Date.now()) / 1000));
  const pad = (number) => String(Math.floor(number)).padStart(2, "0");
  const hours = seconds >= 3600 ? `${Math.floor(seconds / 3600)}:` : "";
  return `in ${hours}${pad((seconds % 3600) / 60)}:${pad(seconds % 60)}`;
}

function formatTime(at) {
  const isToday = at.toDateString() === new Date().toDateString();
  const day = isToday ? { second: "2-digit" } : { day: "numeric", month: "short" };
  return at.toLocaleString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...day });
}

function localiseTimes(root, selector = "time") {
  for (const time of $$(selector, root)) {
    const at = new Date(time.dateTime);
    time.textContent = time.matches(".countdown") ? formatCountdown(at) : formatTime(at);
    time.title = at.toLocaleString();
  }
}

// Refreshing

let freshAt = new Date();
let refreshNumber = 0;
let refreshTimer;
const movedAt = new WeakMap();

async function fetchPage(url) {
  const response = await fetch(url, { headers: { "x-refresh": "1" }, signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localiseTimes(page);
  return { status: response.status, page };
}

function showOutOfDate(why) {
  document.body.classList.toggle("stale", Boolean(why));
  const text = why ? `This page is out of date. It last updated at ${formatTime(freshAt)}. ${why}` : "";
  if ($("#stale").textContent !== text) $("#stale").textContent = text;
}

// Changes the page in place, so that a selection, an open row and whatever is being typed all stay.
function morph(page) {
  const isInUse = (node) => node.matches?.("[data-edited], [data-kept], form[aria-busy]");
  const callbacks = {
    beforeNodeMorphed: (node) => !isInUse(node),
    beforeNodeRemoved: (node) => !node.matches?.("form[data-edited]"),
    beforeAttributeUpdated: (name) => name !== "open",
  };
  const placeOf = (button) => `${button.form?.id} ${Math.round(button.getBoundingClientRect().top / 4)}`;
  const places = new Map($$("#live button").map((button) => [button, placeOf(button)]));
  for (const part of $$("[data-refreshed]")) Idiomorph.morph(part, page.getElementById(part.id), { callbacks });
  for (const button of $$("#live button")) {
    if (places.get(button) !== placeOf(button)) movedAt.set(button, performance.now());
  }
}

async function refresh() {
  clearTimeout(refreshTimer);
  const number = ++refreshNumber;
  const { status, page } = await fetchPage($("#live").dataset.source ?? location.href).catch(() => ({}));
  if (number !== refreshNumber) return;
  if (status === 200 && page.getElementById("live")) {
    morph(page);
    freshAt = new Date();
    showOutOfDate("");
  } else if (status === 401 && !$("[data-edited]")) {
    return location.reload();
  } else {
    const why = status === 401 ? "Reload it to log in again." : page?.querySelector("#problem")?.textContent;
    showOutOfDate(why ?? "CAESAR cannot be reached.");
  }
  refreshTimer = setTimeout(() => document.hidden || refresh(), $("#live").dataset.everyMs);
}

// Actions

// Gives a function that replaces the notice with a result. Only a good one goes away by itself.
function addNotice(text) {
  const notice = $("#notices").appendChild(document.createElement("button"));
  Object.assign(notice, { className: "busy", textContent: text, title: "Dismiss", onclick: () => notice.remove() });
  return (tone, result) => {
    Object.assign(notice, { className: tone, textContent: result });
    if (result) $("#notices").append(notice);
    else notice.remove();
    if (tone === "good") setTimeout(() => notice.remove(), GOOD_NOTICE_MS);
  };
}

function asSentence(text) {
  const capitalised = /^[a-z]+[ :,;]/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return /[.?!]$|^$/.test(text) ? capitalised : `${capitalised}.`;
}

async function post(form) {
  const { csrfToken, version } = $("#live").dataset;
  const response = await fetch(form.getAttribute("action"), {
    method: "POST",
    headers: { "x-csrf-token": csrfToken, "x-page-version": version },
    body: new URLSearchParams(new FormData(form)),
    signal: AbortSignal.timeout(ACTION_TIMEOUT_MS),
  });
  const { detail, tone = "bad" } = await response.json();
  return { status: response.status, tone, text: asSentence(detail.reason ?? detail) };
}

// An editor shows its error beside it, and selects the line that the error names.
function showEditorError(form, text) {
  const [output, editor] = [form.querySelector("output"), form.querySelector("textarea")];
  if (!output) return;
  output.textContent = text;
  const line = /^Line (\d+)/.exec(text)?.[1];
  if (!line) return;
  const lines = editor.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((length, before) => length + before.length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
}

async function send(form, button) {
  const settled = new Promise((resolve) => setTimeout(resolve, form.matches("#say") ? 0 : SETTLE_MS));
  const showResult = addNotice(`${button.ariaLabel ?? button.textContent}…`);
  form.ariaBusy = "true";
  const unknown = { tone: "bad", text: "CAESAR did not answer, so it is not known whether that was done." };
  const { status, tone, text } = await post(form).catch(() => unknown);
  showResult(tone, text);
  showEditorError(form, status === 200 ? "" : text);
  await settled;
  form.ariaBusy = null;
  // After a conflict the form takes the page's new version, and keeps what was typed.
  const saved = status === 200 ? [form, ...form.elements] : status === 409 ? [form] : [];
  for (const element of saved) delete element.dataset.edited;
  await refresh();
}

function setUpForms() {
  document.addEventListener("input", ({ target }) => {
    for (const element of [target, target.form]) element?.setAttribute("data-edited", "");
  });
  document.addEventListener("click", (event) => {
    const button = event.target.closest("form[method=post] button");
    // `detail` counts clicks in a row. It is 0 from the keyboard, whose focus stays on the button that it chose.
    if (!button || event.detail === 0) return;
    const hasJustMoved = performance.now() - movedAt.get(button) < SETTLE_MS;
    if (event.detail > 1 || hasJustMoved) event.preventDefault();
    if (event.detail === 1 && hasJustMoved) addNotice("")("warn", "The page moved as you tapped, so nothing was done.");
  });
  document.addEventListener("submit", (event) => {
    if (event.target.getAttribute("method") !== "post") return;
    event.preventDefault();
    if (!event.target.ariaBusy) send(event.target, event.submitter);
  });
}

// The log

// EventSource reconnects by itself, and says which row it saw last.
function followLog(rows) {
  const source = new EventSource(rows.dataset.stream);
  const show = (word, tone) => Object.assign($("#link"), { textContent: word, className: `badge ${tone}` });
  source.onopen = () => show("live", "good");
  source.onerror = () => show(source.readyState === EventSource.CLOSED ? "stopped: reload" : "reconnecting", "warn");
  source.onmessage = ({ data }) => {
    rows.querySelector(".empty")?.remove();
    rows.insertAdjacentHTML("afterbegin", data); // Escaped by the server, like any page.
    localiseTimes(rows.firstElementChild);
    if (rows.children.length <= MAX_LOG_ROWS) return;
    // The oldest row makes room, and the link below the list now goes on from it.
    rows.lastElementChild.remove();
    const older = new URL($("#older").href);
    older.searchParams.set("before", rows.lastElementChild.id.replace("row-", ""));
    Object.assign($("#older"), { href: older, hidden: false });
  };
  addEventListener("pagehide", () => source.close());
}

// The server searches a stretch of the log at a time. This goes on until a stretch fills a page, or the log ends.
async function continueSearch(rows) {
  while ($("#older").matches("[data-searching]") && rows.children.length < MAX_LOG_ROWS) {
    const { page } = await fetchPage($("#older").href);
    const found = $$("#rows > *", page);
    if (!found[0]?.matches(".empty") || rows.children.length === 0) rows.append(...found);
    $("#older").replaceWith(page.getElementById("older"));
  }
}

localiseTimes(document);
if ($("#live")) {
  setUpForms();
  refreshTimer = setTimeout(refresh, $("#live").dataset.everyMs);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  setInterval(() => localiseTimes(document, "time.countdown"), 1000);
}
if ($("#rows[data-stream]")) followLog($("#rows"));
if ($("#older")) continueSearch($("#rows"));
