// The policy's fields as the console words them. `empty` says what a blank input, or null, means.

const whole = (min, empty) => ({ control: "number", min, empty });
const share = { control: "percent" };

export const MAIN_FIELDS = {
  auto_compact: {
    label: "Compact automatically",
    help: "When off, turns leave the context only when someone asks.",
    control: "switch",
  },
  keep_turns: {
    label: "Turns to keep",
    help: "The recent turns that are sent. With no limit, only the window’s size cuts.",
    ...whole(0, "No limit"),
  },
  strategy: {
    label: "How to send older messages",
    help: "Leave them out, send the opening turns only, or send a running summary.",
    control: "choice",
    choices: { drop: "Drop", keep_opening: "Keep the opening", summarize: "Summarize" },
  },
};

export const FOLDED_GROUPS = {
  Turns: {
    step_turns: {
      label: "Turns to cut at once",
      help: "The cut waits until this many can go, which keeps the provider’s prompt cache warm.",
      ...whole(1),
    },
    opening_turns: {
      label: "Opening turns",
      help: "The first turns that “Keep the opening” sends.",
      ...whole(0),
    },
    digest: {
      label: "Digest",
      help: "Sends the user’s own words from hidden turns, with an agent’s closing replies and work log. Automatic: on for coding agents, unless a strategy or a number of turns is set.",
      control: "maybe",
    },
    digest_tokens: { label: "Digest size", help: "Its largest size, in tokens.", ...whole(1, "Automatic") },
    recall_tokens: {
      label: "Tokens for recall",
      help: "Room to quote hidden messages that bear on the question. 0 turns recall off.",
      ...whole(0),
    },
  },
  Summaries: {
    summarizer_model: {
      label: "Summarizer model",
      help: "The model that writes summaries.",
      control: "model",
      empty: "None",
    },
    summary_tokens: { label: "Summary length", help: "The tokens that a summary aims for.", ...whole(1) },
    summary_prompt: { label: "Summary prompt", help: "What the summarizer is asked to do.", control: "text" },
  },
  Window: {
    context_window: {
      label: "Context window",
      help: "In tokens. Set it below the model’s own to spend fewer.",
      ...whole(1, "Discovered"),
    },
    compact_at: {
      label: "Compact at",
      help: "The percentage of the usable window that starts a cut.",
      ...share,
    },
    compact_to: {
      label: "Compact down to",
      help: "The percentage of the usable window that a cut leaves.",
      ...share,
    },
    compact_at_tokens: {
      label: "Compact at this size",
      help: "In tokens. A context that passes it is cut, however large the window. Coding agents get 100,000 unless a window or a percentage is set.",
      ...whole(1, "No size"),
    },
    keep_tool_results: {
      label: "Tool results to keep",
      help: "Older ones may be cleared to make room. With all kept, only when nothing else fits.",
      ...whole(0, "All"),
    },
    keep_tools: {
      label: "Tools whose results stay",
      help: "Their results outlive every cut, as a loaded skill should. One name a line; * matches anything.",
      control: "lines",
    },
    keep_latest_tools: {
      label: "Tools whose newest call stays",
      help: "The newest successful call of each outlives every cut, as a to-do list should. One name a line; * matches anything.",
      control: "lines",
    },
  },
  Storage: {
    retention_days: {
      label: "Days to keep",
      help: "A conversation that is idle for this long is erased. The shortest period at any level wins.",
      control: "days",
      empty: "For ever",
    },
  },
};

export const POLICY_FIELDS = Object.assign({}, MAIN_FIELDS, ...Object.values(FOLDED_GROUPS));
