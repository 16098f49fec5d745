"""Ways in which upstreams refuse a large request. LIMIT and SIZE stand for the two token counts."""

import json


def openai(message, **fields):
    return json.dumps({"error": {"message": message, "type": "invalid_request_error"} | fields})


def anthropic(message, kind="invalid_request_error"):
    return json.dumps({"type": "error", "error": {"type": kind, "message": message}})


MAXIMUM = "This model's maximum context length is LIMIT tokens. However,"

# Each is a status and a body.
STATING_THE_LIMIT = {
    "openai": (400, openai(f"{MAXIMUM} your messages resulted in SIZE tokens.", code=None)),
    "openai-input": (400, openai("Input tokens exceed the configured limit of LIMIT tokens.")),
    "anthropic": (400, anthropic("prompt is too long: SIZE tokens > LIMIT maximum")),
    "anthropic-sum": (
        400,
        anthropic("input length and `max_tokens` exceed context limit: SIZE + 256 > LIMIT"),
    ),
    "vllm": (
        400,
        openai(
            f"{MAXIMUM} you requested 256 output tokens and your prompt contains at least 3745 input tokens",
            type="BadRequestError",
            code=400,
        ),
    ),
    "deepseek": (
        400,
        openai(f"{MAXIMUM} you requested SIZE tokens (SIZE in the messages, 0 in the completion)."),
    ),
    "llama.cpp": (
        400,
        openai(
            "request (SIZE tokens) exceeds the available context size (LIMIT tokens)",
            type="exceed_context_size_error",
        ),
    ),
    "llama.cpp-old": (
        500,
        '{"error": {"message": "the request exceeds the available context size, try increasing it",'
        ' "type": "exceed_context_size_error", "n_prompt_tokens": SIZE, "n_ctx": LIMIT}}',
    ),
    "lm-studio": (400, '{"error": "Cannot truncate prompt with n_keep: SIZE >= n_ctx: LIMIT"}'),
    "lm-studio-loaded": (
        400,
        '{"error": "Trying to keep the first SIZE tokens when context overflows. However, the model is'
        ' loaded with context length of only LIMIT tokens, which is not enough."}',
    ),
    "gemini": (
        400,
        '[{"error": {"code": 400, "status": "INVALID_ARGUMENT", "message":'
        ' "The input token count (SIZE) exceeds the maximum number of tokens allowed (LIMIT)."}}]',
    ),
    "mistral": (
        400,
        '{"object": "error", "type": "invalid_request_invalid_args", "message":'
        ' "Prompt contains SIZE tokens, too large for model with LIMIT maximum context length"}',
    ),
    "openrouter-200": (200, openai(f"{MAXIMUM} you requested about SIZE tokens.", code=400)),
}

# The wordings after the first four are made up: they stand for providers that nobody has seen yet.
OTHER_OVERFLOWS = {
    "responses": (400, openai("Your input exceeds the context window of this model.")),
    "groq": (400, openai("Please reduce the length of the messages or completion.")),
    "ollama": (400, openai("the prompt is longer than the context length")),
    "lm-studio-short": (400, '{"error": "Context size has been exceeded."}'),
    "code-alone": (400, openai("Bad request", code="context_length_exceeded")),
    "detail": (422, '{"detail": "Input validation error: prompt has SIZE tokens but at most LIMIT fit"}'),
    "plain-text": (400, "conversation too long for this model"),
    "sequence": (400, openai("Sequence length SIZE is greater than the model's maximum of LIMIT")),
    "camel-case": (400, '{"errorCode": "ContextWindowOverflow", "errorMessage": "Cannot process request"}'),
    "does-not-fit": (400, openai("The prompt (SIZE tokens) does not fit in the context of this deployment")),
    "too-many": (413, openai("Too many input tokens: got SIZE, the model accepts up to LIMIT")),
    "range": (400, openai("Range of input length should be [1, LIMIT]")),
    "body-in-tokens": (413, openai("Request body too large for this model. Max size: LIMIT tokens.")),
    "request-over": (400, openai("Your request exceeded model token limit: LIMIT")),
    "with-a-link": (400, openai("See https://example.com/rate-limits", code="context_length_exceeded")),
    "no-room": (400, openai("A prompt of SIZE tokens does not leave room in the LIMIT-token window")),
    "must-be": (422, openai("`inputs` tokens + `max_new_tokens` must be <= LIMIT. Given: SIZE and 256")),
}

NOT_OVERFLOWS = {
    "tokens-a-minute": (
        429,
        openai("Request too large on tokens per min (TPM): Limit LIMIT, Requested SIZE"),
    ),
    "groq-413": (
        413,
        openai(
            "Request too large for model on tokens per minute (TPM): Limit LIMIT, Requested SIZE,"
            " please reduce your message size and try again.",
            code="rate_limit_exceeded",
        ),
    ),
    "anthropic-429": (
        429,
        anthropic(
            "This request would exceed your rate limit of LIMIT input tokens per minute."
            " Reduce the prompt length or the maximum tokens requested.",
            "rate_limit_error",
        ),
    ),
    "bedrock": (400, '{"message": "ThrottlingException: Too many tokens, please wait before trying again."}'),
    "quota": (403, openai("You have exceeded your daily quota of LIMIT prompt tokens")),
    "credits": (402, openai("Prompt tokens limit exceeded: SIZE > LIMIT. Add credits to your account.")),
    "vllm-cap": (400, openai("max_tokens=9000 cannot be greater than max_model_len=LIMIT")),
    "output-cap": (400, anthropic("max_tokens: 9000 > 8192, the maximum allowed number of output tokens")),
    "long-name": (400, openai("Invalid 'tools[0].function.name': string too long. Maximum length is 64.")),
    "large-image": (400, anthropic("messages.0.content.1.image: image exceeds 5 MB maximum")),
    "requested-cap": (400, openai("The maximum tokens you requested exceeds the model limit of LIMIT.")),
    "many-images": (400, openai("Exceeded maximum number of images (500) allowed in the input.")),
    "small-budget": (400, anthropic("budget_tokens: Input should be greater than or equal to 1024")),
    "retries": (500, openai("Max retries exceeded with url: /v1/messages")),
    "echo": (422, '{"detail": [{"msg": "Field required", "input": "My prompt exceeds 512 tokens"}]}'),
    "deadline": (500, openai("context deadline exceeded")),
    "expired-token": (401, openai("The access token has exceeded its maximum lifetime")),
}
