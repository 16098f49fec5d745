"""Building a Responses reply from its events."""

from app import jsontext
from app.dialects.base import Dialect, Event, Reply
from app.dialects.content import count_at
from app.dialects.decoding import JsonAssembler
from app.jsontext import Json

_OUTPUT_FIELDS = frozenset({"output_index", "item", "part", "delta"})


class ResponsesAssembler(JsonAssembler):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._items: list[tuple[int, Json]] = []
        """The finished items with their places in the output, which is not the order in which they finish."""
        self._response: Json = {}

    def feed(self, data: bytes) -> Event:
        event = self.decode(data)
        match event.get("type"):
            case "response.output_item.done":
                place = count_at(event, "output_index")
                self._items.append(
                    (len(self._items) if place is None else place, jsontext.as_object(event.get("item")))
                )
            case "response.completed" | "response.incomplete":
                self._response, self.whole = jsontext.as_object(event.get("response")), True
                return Event.FINAL
            case "response.failed" | "error":
                return Event.ERROR
        if event.get("error"):
            return Event.ERROR
        return Event.PREAMBLE if _OUTPUT_FIELDS.isdisjoint(event) else Event.OUTPUT

    def assemble(self) -> Reply:
        # Streaming clients keep the items from the `done` events. The copies in the final response may be
        # encrypted differently, so they are only a fallback.
        output = [item for _, item in sorted(self._items, key=lambda placed: placed[0])]
        closing = jsontext.objects_in(self._response.get("output"))
        if len(closing) > len(output):
            # Some item was never reported as finished, and only the closing copy has it.
            finished = {item["id"]: item for item in output if isinstance(item.get("id"), str)}
            output = [finished.get(str(item.get("id")), item) for item in closing]
        return self._dialect.reply({**self._response, "output": output or self._response.get("output")})
