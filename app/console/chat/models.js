import { PATIENCE, request } from "../api.js";
import { scopeHeaders } from "./stream.js";

/** The names of the models that the upstream lists. Not every upstream does, so a name can always be typed. */
export async function listModels(scope) {
  const options = { headers: scopeHeaders(scope), api: scope.api ?? "chat", patience: PATIENCE.read };
  const listing = await request("/v1/models", options).catch((error) => {
    throw error.code === "late" ? new Error("No answer came in time.") : error;
  });
  if (!Array.isArray(listing?.data)) throw new Error("The upstream’s answer held no list.");
  return listing.data.map(({ id }) => id);
}
