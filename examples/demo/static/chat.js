// The page's half of examples/chat.

const log = document.querySelector("#log");
const status = document.querySelector("#status");
const form = document.querySelector("form");
const button = form.querySelector("button");

const MAX_LINES = 200;
let socket;
let failures = 0;

function connect() {
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/chat/socket`);
  socket.onmessage = (event) => show(event.data);
  socket.onopen = () => {
    failures = 0;
    button.disabled = false;
    status.textContent = "Connected";
  };
  socket.onclose = () => {
    button.disabled = true;
    status.textContent = "Reconnecting…";
    // Later each time, and at random, so that the guests do not all come back at once.
    setTimeout(connect, Math.min(500 * 2 ** failures++, 10_000) * (0.5 + Math.random()));
  };
}

// A message is "NAME: TEXT". `append` adds a string as text, never as markup.
function show(message) {
  const colon = message.indexOf(":");
  const name = document.createElement("strong");
  name.append(message.slice(0, colon + 1));
  const line = document.createElement("p");
  line.append(name, message.slice(colon + 1));

  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
  log.append(line);
  if (log.children.length > MAX_LINES) log.firstChild.remove();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

form.onsubmit = (event) => {
  event.preventDefault();
  socket.send(form.elements.message.value);
  form.reset();
};

connect();
