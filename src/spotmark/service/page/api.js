// Calls to the service, with a message for each way in which they fail.

// No other file would fare better.
export class Stopped extends Error {}
export class Unauthorized extends Stopped {}
// The same file would be refused again.
export class Unreadable extends Error {}

const MOST_WAITS = 8;
const HOW_TO_GET_ONE = "made with the command “spotmark tokens create NAME”.";

// The token goes in a header, and never in an address, which a proxy would log.
export async function call(path, token, { headers = {}, onWait, ...request }) {
  if (!/^[\w-]*$/.test(token)) {
    throw new Unauthorized("This is not an access token: it has odd characters. Copy it again.");
  }
  if (token) headers.Authorization = `Bearer ${token}`;
  for (let waits = 0; ; waits++) {
    const response = await fetch(path, { headers, ...request }).catch(() => {
      throw new Stopped("The service could not be reached. Check your connection and try again, or tell its operator.");
    });
    const body = await response.json().catch(() => null);
    if (response.ok && body) return body;
    const seconds = Number(response.headers.get("Retry-After"));
    if (!(seconds && onWait && waits < MOST_WAITS)) throw refusal(response.status, body, token);
    const cause = body?.error?.message.replace(/ Try again.*/, "") ?? "The service is busy.";
    await countDown(seconds, (left) => onWait(cause, left), request.signal);
  }
}

// It goes by the clock, since a browser slows the timers of a tab that is out of sight.
async function countDown(seconds, onTick, signal) {
  const end = performance.now() + 1000 * seconds;
  for (let left = seconds; left > 0; left = Math.ceil((end - performance.now()) / 1000)) {
    onTick(left);
    await new Promise((resolve) => setTimeout(resolve, 200));
    signal?.throwIfAborted();
  }
  onTick(0);
}

export function asJson(content) {
  return { headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
}

export function asForm(content, name, options = {}) {
  const body = new FormData();
  body.append("file", content, name);
  for (const [field, value] of Object.entries(options)) body.append(field, value);
  return { body };
}

function refusal(status, body, token) {
  if (status === 401 && !token) {
    return new Unauthorized(`Enter your access token, or ask the service’s operator for one, ${HOW_TO_GET_ONE}`);
  }
  if (status === 401) {
    return new Unauthorized(`This access token is wrong, or was revoked. Copy it again, or ask the service’s operator for a new one, ${HOW_TO_GET_ONE}`);
  }
  if (body?.error && [413, 422].includes(status)) return new Unreadable(body.error.message);
  if (body?.error) return new (status === 403 ? Stopped : Error)(body.error.message);
  // These come from a proxy in front of it.
  if (status === 413) return new Unreadable("It is larger than this site lets through. Split it, or tell the service’s operator.");
  return new Stopped(`The service is not answering (status ${status}). Try again later, or tell its operator.`);
}
