/** The REST API, as the pages call it. */

export class ApiError extends Error {
  /** @param {number} status 0 when the server could not be reached. @param {string} detail @param {any} problem the whole reply */
  constructor(status, detail, problem = {}) {
    super(detail);
    this.status = status;
    this.problem = problem;
  }
}

export const project = `/projects/${document.body.dataset.project}`;
// Tabs share one cookie, so each request says whose it is, and the server refuses it under anyone else's session.
export const PAGE_HEADERS = { "X-Radloop-Page": "1", "X-Radloop-User": encodeURIComponent(document.body.dataset.user ?? "") };

let touchedAt = Date.now();
for (const name of ["keydown", "pointerdown", "pointermove", "wheel"]) {
  addEventListener(name, () => (touchedAt = Date.now()), { capture: true, passive: true });
}

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<Response>} */
export async function send(method, path, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  // A page that refreshes itself must not keep an abandoned session alive.
  const headers = Date.now() - touchedAt > 60_000 ? { ...PAGE_HEADERS, "X-Radloop-Page": "idle" } : PAGE_HEADERS;
  const response = await fetch(`/api/v1${path}`, {
    method,
    headers: isJson ? { ...headers, "Content-Type": "application/json" } : headers,
    body: isJson ? JSON.stringify(body) : /** @type {FormData | undefined} */ (body),
  }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  // Whatever a proxy says by itself, even 200, the server has neither done nor refused anything.
  if (!response.headers.has("Radloop-Reply") && response.headers.get("Content-Type") !== "application/problem+json") {
    throw new ApiError(0, `The server cannot be reached: a proxy in front of it answered ${response.status}.`);
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `The server answered ${response.status}.`, problem);
}

/** The reply's JSON, or null for 204. @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function api(method, path, body) {
  const response = await send(method, path, body);
  return response.status === 204 ? null : response.json();
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : 0);

/** Whether the same request may succeed later: after an outage, or once the user has signed in again. @param {unknown} error */
export const isPassing = (error) => [0, 401].includes(statusOf(error)) || statusOf(error) >= 500;
