"""Each API's wire format, from the upstream's side and from a client's. The modules share their names."""

from tests.support.wire import chat, messages, responses

WIRES = {"chat": chat, "responses": responses, "messages": messages}
