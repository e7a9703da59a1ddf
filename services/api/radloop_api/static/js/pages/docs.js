import { PAGE_HEADERS } from "../api.js";

/** @type {any} */ (window).SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#swagger",
  validatorUrl: null,
  /** @param {{headers: object}} request */
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...PAGE_HEADERS } }),
});
