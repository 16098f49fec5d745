import { request } from "../api.js";
import { scopeHeaders } from "./stream.js";

/** Not every upstream lists its models, so a failure gives no names. A name can always be typed. */
export async function listModels(scope) {
  try {
    const response = await request("/v1/models", { headers: scopeHeaders(scope) });
    return (await response.json()).data.map(({ id }) => id);
  } catch {
    return [];
  }
}
