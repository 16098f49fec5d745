"""Building a Responses reply from its events."""

from app import jsontext
from app.dialects.base import Assembler, Dialect, Event, Reply
from app.jsontext import Json


class ResponsesAssembler(Assembler):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._items: list[Json] = []
        self._response: Json = {}

    def feed(self, data: bytes) -> Event:
        event = jsontext.loads_object(data)
        match event.get("type"):
            case "response.created" | "response.in_progress" | "response.queued":
                return Event.PREAMBLE
            case "response.output_item.done":
                self._items.append(jsontext.as_object(event.get("item")))
            case "response.completed" | "response.incomplete":
                self._response, self.whole = jsontext.as_object(event.get("response")), True
                return Event.FINAL
            case "response.failed" | "error":
                return Event.ERROR
        return Event.ERROR if event.get("error") else Event.OUTPUT

    def reply(self) -> Reply:
        # The finished items are what streaming clients keep; the closing copy may be encrypted anew.
        return self._dialect.reply({**self._response, "output": self._items or self._response.get("output")})
