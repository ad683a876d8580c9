// Calls to the gateway. The key is in this origin's storage, which no other port can read.

const KEY = "pauseless-key";

/** The gateway's own words, or ours when it gave none. */
export class Failure extends Error {
  /** @param {string} message @param {number} status 0 if the gateway did not answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Trades the code in the link, if it has one, for a key. */
export async function signIn() {
  const code = location.hash.match(/^#code=(\w+)$/)?.[1];
  if (!code) return;
  history.replaceState(null, "", "/");
  localStorage.setItem(KEY, JSON.parse(await send("/pauseless/sign-in", { code })).key);
}

export async function signOut() {
  // A gateway that has stopped has forgotten the key already.
  await send("/pauseless/api/sign-out", {}).catch(() => {});
  localStorage.removeItem(KEY);
  location.reload();
}

export const currentKey = () => localStorage.getItem(KEY);

/** The answer's JSON, unparsed. @param {string} path */
export const getText = (path) => send(`/pauseless/api${path}`);

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => JSON.parse(await getText(path));

/** Everything on the page is read again afterwards. @param {string} path @param {object | string} [body] @returns {Promise<any>} */
export async function post(path, body = {}) {
  try {
    return JSON.parse(await send(`/pauseless/api${path}`, body));
  } finally {
    // An action that fails may have done a part of its work.
    dispatchEvent(new Event("changed"));
  }
}

/** @param {Record<string, string | number | null>} values Those that are `null` are left out. */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value !== null);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {string} url @param {object | string} [body] */
async function send(url, body) {
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: {
      authorization: `Bearer ${currentKey()}`,
      "content-type": "application/json",
    },
    body: JSON.stringify(body),
    cache: "no-store",
    credentials: "omit",
  }).catch(() => {
    throw new Failure("the gateway does not answer", 0);
  });
  const text = await response.text().catch(() => {
    throw new Failure("the gateway's answer broke off", 0);
  });
  if (response.ok) return text;
  const isJson = response.headers.get("content-type") === "application/json";
  // Any other answer is the router's, in words for a programmer.
  const unknown = `the gateway did not take this request (${response.status}): reload the page`;
  throw new Failure((isJson && JSON.parse(text).text) || unknown, response.status);
}
