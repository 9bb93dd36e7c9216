// Requests to the console, with the operator's token.

const TIMEOUT_MS = 8000;

/** The console answered, and said no. Any other failure leaves the outcome unknown. */
export class Refusal extends Error {
  constructor(status, detail) {
    const faults = Array.isArray(detail) && detail.map((fault) => `${fault.loc.at(-1)}: ${fault.msg}`);
    super(faults ? faults.join("; ") : detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const keepToken = (token) => sessionStorage.setItem("token", token);
export const forgetToken = () => sessionStorage.removeItem("token");

async function request(path, query, options) {
  const search = new URLSearchParams(query);
  const response = await fetch(`/api/v1/${path}?${search}`, {
    ...options,
    headers: {
      Authorization: `Bearer ${sessionStorage.getItem("token")}`,
      "Content-Type": "application/json",
    },
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, detail ?? `The console failed (${response.status}).`);
}

export async function get(path, query = {}) {
  return (await request(path, query, { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
}

export async function send(method, path, body) {
  return (await request(path, {}, { method, body: JSON.stringify(body) })).json();
}

/** A plain link could not carry the token. */
export async function download(path, query, filename) {
  const url = URL.createObjectURL(await (await request(path, query)).blob());
  Object.assign(document.createElement("a"), { href: url, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
