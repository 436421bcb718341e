// What HTMX does not do: local times, notices, the live log and the streamed chat.
"use strict";

const $ = (selector) => document.querySelector(selector);
const MAX_LOG_ROWS = 500;

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const isToday = at.toDateString() === new Date().toDateString();
    const day = isToday ? { second: "2-digit" } : { day: "numeric", month: "short" };
    time.textContent = at.toLocaleString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...day });
    time.title = at.toLocaleString();
  }
}

let noticeTimer;
function notify(text, isError) {
  Object.assign($("#notice"), { textContent: text, className: isError ? "bad" : "" });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("#notice").textContent = ""), isError ? 10000 : 4000);
}

function detailOf(body, status) {
  try {
    const { detail } = JSON.parse(body);
    return detail.reason ?? detail;
  } catch {
    return body || `CAESAR answered ${status}.`;
  }
}

function setUpLiveRefresh() {
  let lastResponse;
  const isLive = (event) => event.detail.elt.matches("[data-live]");
  const isBeingRead = () => $("#live details[open], #live button:active") || !getSelection().isCollapsed;
  document.addEventListener("htmx:beforeRequest", (event) => {
    if (isLive(event) && document.hidden) event.preventDefault();
  });
  // A swap would close what the reader has opened, so it happens only when the content has changed.
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (!detail.target.matches("[data-live]")) return;
    const isAfterAction = detail.requestConfig.triggeringEvent?.type === "changed";
    if (!isAfterAction && (detail.serverResponse === lastResponse || isBeingRead())) detail.shouldSwap = false;
    else lastResponse = detail.serverResponse;
  });
  document.addEventListener("htmx:afterSwap", () => localiseTimes(document));
  document.addEventListener("htmx:sendError", () => notify("CAESAR cannot be reached.", true));
  document.addEventListener("htmx:afterRequest", ({ detail: { xhr, requestConfig, successful } }) => {
    if (requestConfig.verb === "post" && xhr.responseText) notify(detailOf(xhr.responseText, xhr.status), !successful);
  });
}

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
    rows.children[MAX_LOG_ROWS]?.remove();
  };
  addEventListener("pagehide", () => source.close());
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = block.match(/^event: (\w+)\ndata: (.*)$/s);
      yield [name, JSON.parse(data)];
    }
  }
}

function setUpChat(form, messages) {
  const add = (tag, className, textContent) =>
    messages.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
  const scroll = () => (messages.scrollTop = messages.scrollHeight);

  async function sendMessage(body) {
    const headers = JSON.parse(document.body.getAttribute("hx-headers"));
    const response = await fetch("/dashboard/chat", { method: "POST", headers, body });
    if (response.status === 401) return location.assign("/dashboard/login");
    if (!response.ok) throw new Error(detailOf(await response.text(), response.status));
    let reply;
    for await (const [name, data] of eventsOf(response)) {
      if (name === "text" && reply) reply.append(data.text);
      else if (name === "text") reply = add("p", "said", data.text.trimStart());
      else reply = undefined;
      if (name === "tool_call") add("p", "call", data.summary);
      if (name === "tool_result" && data.is_error) add("p", "call bad", data.result);
      if (name === "error") throw new Error(data.detail);
      if (name === "done") {
        const link = add("a", "why", `${data.model} · why`);
        link.href = `/dashboard/decision?${new URLSearchParams({ id: data.decision_id })}`;
      }
      scroll();
    }
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const body = new URLSearchParams(new FormData(form));
    const button = form.querySelector("button");
    history.replaceState(null, "", `?${new URLSearchParams({ session: body.get("session") })}`);
    messages.querySelector(".empty")?.remove();
    add("p", "said person", body.get("text"));
    form.elements.text.value = "";
    button.disabled = messages.ariaBusy = true;
    scroll();
    await sendMessage(body).catch((error) => add("p", "said bad", error.message));
    button.disabled = messages.ariaBusy = false;
    scroll();
  });
  scroll();
}

localiseTimes(document);
setUpLiveRefresh();
$("nav [aria-current]")?.parentElement.scrollTo({ left: $("nav [aria-current]").offsetLeft - 120 });
if ($("#rows[data-stream]")) followLog($("#rows"));
if ($("#say")) setUpChat($("#say"), $("#messages"));
