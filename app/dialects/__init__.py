"""The three APIs. A dialect classifies messages and reads replies; it never converts to another API."""

from app.core.history.message import Api
from app.dialects.base import Dialect
from app.dialects.chat.dialect import Chat
from app.dialects.messages.dialect import Messages
from app.dialects.responses.dialect import Responses

DIALECTS: dict[Api, Dialect] = {dialect.api: dialect for dialect in (Chat(), Responses(), Messages())}
