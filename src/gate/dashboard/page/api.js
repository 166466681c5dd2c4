// The admin API. The key stays in this tab, and is sent only as a bearer token.

export const session = {
  get key() {
    return sessionStorage.getItem("key");
  },
  set key(value) {
    value ? sessionStorage.setItem("key", value) : sessionStorage.removeItem("key");
  },
};

export class Refusal extends Error {
  constructor(status, message) {
    super(message.replace(/^./, (first) => first.toUpperCase()));
    this.status = status;
  }
}

async function send(method, path, query = {}, body = undefined) {
  if (path.some((part) => part === "." || part === "..")) {
    throw new Refusal(400, "A browser cannot put that name in an address; use linegate admin.");
  }
  const search = `${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
  // A header holds bytes, and the gate hashes the key's UTF-8.
  const key = String.fromCharCode(...new TextEncoder().encode(session.key));
  const response = await fetch(`v1/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`, {
    method,
    headers: { Authorization: `Bearer ${key}` },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  }).catch(() => {
    throw new Refusal(0, "The gate does not answer.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Refusal(response.status, reply?.error?.message ?? `The gate answered ${response.status}.`);
}

export const get = async (path, query) => (await send("GET", path, query)).json();
export const change = async (method, path, body, query) => (await send(method, path, query, body)).json();

export async function download(path, query, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await send("GET", path, query)).blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
