"""Recognising Open WebUI, as seen in version 0.12.4."""

from app.clients.base import KnownClient, RequestHeaders, text_of
from app.core.client import SideKind
from app.dialects.requests import RequestBody

_CHAT = b"x-openwebui-chat-id"


class OpenWebUI(KnownClient):
    name = "open-webui"

    def sent(self, headers: RequestHeaders, request: RequestBody) -> bool:
        return _CHAT in headers or b"x-openwebui-user-id" in headers or bool(self.side_kind(headers, request))

    def conversation_id(self, headers: RequestHeaders) -> bytes | None:
        return headers.get(_CHAT)

    def side_kind(self, headers: RequestHeaders, request: RequestBody) -> SideKind | None:
        """Recognise its requests for a title, tags and follow-up questions.

        A user's question with retrieved text also starts with "### Task:". It is told apart by holding
        `<context>` and no chat history.
        """
        if len(request.bodies) != 1 or request.stream or b"### Task:" not in bytes(request.bodies[0])[:200]:
            return None
        text = text_of(request.bodies[0], request)
        if not text.startswith("### Task:") or not (_CHAT in headers or "</chat_history>" in text):
            return None
        return None if "<context>" in text and "</chat_history>" not in text else _kind_of(text[:200].lower())


def _kind_of(task: str) -> SideKind:
    return "title" if "title" in task else "suggestion" if "follow-up" in task else "other"
