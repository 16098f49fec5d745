"""The three APIs. A dialect classifies messages and reads replies; it never converts to another API."""

from app.dialects.base import Dialect
from app.dialects.chat import Chat
from app.dialects.messages import Messages
from app.dialects.responses import Responses
from app.views import Api

DIALECTS: dict[Api, Dialect] = {dialect.api: dialect for dialect in (Chat(), Responses(), Messages())}
