import { h } from "../ui/dom.js";
import { count, dollars, number, share } from "../ui/format.js";
import { notice } from "../ui/states.js";

// A smaller difference is within the estimate's own error.
const LEAST_SHARE = 0.005;

/** A sum of dollars, marked as too low if it leaves out requests that have no price. */
export const spentOn = ({ usd, unpriced_requests }) =>
  usd === null ? "No price" : `${unpriced_requests ? "At least " : ""}${dollars(usd)}`;

/** The estimated saving, which may be negative, or `null` where there is none to speak of. */
export function savingOf({ usd, usd_without_cutline }) {
  if (usd === null || usd_without_cutline === null) return null;
  const saving = usd_without_cutline - usd;
  return Math.abs(saving) > LEAST_SHARE * usd ? saving : null;
}

/**
 * Qualifies a saving if some requests have no price: an unpriced summary may have cost more than was saved.
 */
export const pricedOnly = ({ unpriced_requests }) => (unpriced_requests ? " on priced requests" : "");

const figure = (label, value, detail) =>
  h(
    "div.figure",
    null,
    h("dt", null, label),
    h("dd", null, h("strong", null, value), h("span", null, detail)),
  );

function savingFigure(spending) {
  const { usd_without_cutline } = spending;
  const saving = savingOf(spending);
  if (usd_without_cutline === null) return null;
  const detail = `About ${dollars(usd_without_cutline)} without Cutline`;
  if (saving < 0) return figure("Estimated extra cost", dollars(-saving), detail);
  return figure(
    `Estimated saving${pricedOnly(spending)}`,
    saving === null ? "None" : dollars(saving),
    detail,
  );
}

/** The sums of a conversation or of a report. */
export function spendingFigures(spending) {
  const { requests, unpriced_requests, prompt_tokens, cached_tokens, completion_tokens } = spending;
  const cached = prompt_tokens ? share(cached_tokens / prompt_tokens) : share(0);
  return [
    h(
      "dl.figures",
      null,
      figure("Spent", spentOn(spending), count(requests, "request")),
      savingFigure(spending),
      figure("Input tokens", number(prompt_tokens), `${cached} from the cache`),
      figure("Output tokens", number(completion_tokens)),
    ),
    unpriced_requests > 0 &&
      notice(
        `No price is known for ${count(unpriced_requests, "request")}, which the dollars leave out. If any were summaries, the saving is smaller. CUTLINE_PRICES sets a model’s price.`,
      ),
  ];
}

export const estimateNote = () =>
  h(
    "p.hint",
    null,
    "The estimate takes the same requests uncut, each no larger than the model’s window, with the cache as warm as it would have been. A coding agent is taken to compact by itself.",
  );
