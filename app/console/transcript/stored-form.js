// What a message's `parts` leave out, read from the message as its API wrote it.

const INLINE_IMAGE = /^data:image\/[\w.+-]+[;,]/;
const MEDIA_TYPES = {
  Image: ["image", "image_url", "input_image", "computer_screenshot"],
  Audio: ["input_audio", "audio_url"],
  Video: ["video_url"],
  File: ["file", "input_file", "document"],
};

const blocksOf = (holder) => [holder.content ?? holder.output].flat().filter((block) => block?.type);
const kindOf = ({ type }) => Object.keys(MEDIA_TYPES).find((kind) => MEDIA_TYPES[kind].includes(type));

function attachment(block) {
  const held = block.source ?? block[block.type] ?? block;
  const data = held.media_type && held.data && `data:${held.media_type};base64,${held.data}`;
  const address = String(data || (held.url ?? held.image_url ?? held.file_url ?? held.file_data ?? held));
  const remote = /^https?:/.test(address) && address;
  return {
    kind: kindOf(block),
    name: String(block.title ?? held.filename ?? held.file_id ?? (remote || held.media_type || "")),
    image: INLINE_IMAGE.test(address) ? address : null,
    isRemote: Boolean(remote),
  };
}

/** The attachments of a message or of a result, in the order of its `media` parts. */
export const attachmentsIn = (holder) =>
  blocksOf(holder)
    .filter((block) => kindOf(block) && !["text", "content"].includes(block.source?.type))
    .map(attachment);

/** Whether the result of a call is an error, and its attachments. */
export function resultIn(message, callId) {
  const result = blocksOf(message).find(({ tool_use_id }) => tool_use_id === callId) ?? message;
  const exitedBadly = [result.output].flat().some((output) => output?.outcome?.exit_code);
  return {
    isError: result.is_error === true || result.status === "failed" || exitedBadly,
    attachments: attachmentsIn(result),
  };
}
