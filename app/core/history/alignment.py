"""Aligns a client's history with the stored one, to tell a client's rewrite from a user's edit.

The two are walked side by side. A message may be equal, reworded, removed or inserted, as long as the user's
words and the model's answers stay the same. The walk stops at the first difference of any other kind. A
change counts as a rewrite only if it comes before a reply that both histories hold. The rest is an edit, or
is new.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from app.core.client import Client
from app.core.history import gist
from app.core.history.branch import History
from app.core.history.chain import Facts, MessageMeta, Position
from app.core.history.identity import id_after, identify
from app.core.history.message import ParsedMessage
from app.core.history.rewording import REMOVED, Insert, Rewording, Sizes, Wording
from app.core.history.steps import Parse
from app.core.storage import Cache
from app.jsontext import Encoded

# A note that the client moves along with the conversation is looked for among this many last messages.
_NEAR_THE_END = 24
_PLACEHOLDER_TOKENS = 60
# A message such as "go on" may be stored many times, so only this many of its matches are tried.
_MOST_WINDOW_STARTS = 16
_MADE_UP = "made up: "

RenamedCache = Cache[tuple[str, bytes], bool]
"""Caches the pairs of a stored message's id and a resent one's digest that differ only in call ids."""


@dataclass(frozen=True, slots=True)
class Resent:
    """A history as a client sent it."""

    facts: Sequence[Facts]
    bodies: Sequence[Encoded]
    client: Client
    parse: Parse
    renamed: RenamedCache = field(default_factory=dict)
    """Without this cache, a client that renames every call would have all messages parsed each time."""


@dataclass(slots=True)
class Alignment:
    """The result of matching a resent history against a stored one."""

    last_id: str
    """The id of the last stored message that the resent history holds."""
    bodies: list[Encoded]
    """The client's copies of the stored messages, by position. A removed message has an empty body."""
    rewording: Rewording
    new_facts: list[Facts] = field(default_factory=list)
    new_bodies: list[Encoded] = field(default_factory=list)
    differences: int = 0
    """How many words are new since the wording last seen.

    Removed words are not counted, since they are no evidence of a different conversation.
    """
    doubtful: bool = False
    """Whether a context block or a tool's output changed, so that this may be another person's chat."""


def align(
    stored: History, ids: Sequence[str], start: int, known: Rewording, resent: Resent
) -> Alignment | None:
    """Align two histories that are equal before `start`, or return None if they share no later reply.

    `ids` are the stored ids from `start` on, and `known` is the rewording that was last seen.
    """
    return _Walk(stored, ids, start, {each.message_id: each for each in known.wordings}, resent).run()


def align_window(
    stored: History, ids: Sequence[str], start: int, known: Rewording, resent: Resent
) -> Alignment | None:
    """Align a history whose client sends only its last few messages, and drops older ones from `start` on.

    Several stored positions are tried as the first message after the gap. The one that leaves the fewest new
    messages is chosen.
    """
    facts, by_id = resent.facts, {each.message_id: each for each in known.wordings}
    last_reply = max(at for at, each in enumerate(facts) if each.role == "assistant")
    # Usually the last resent reply is the last stored message. After an edit, the window starts earlier.
    usual = len(stored) - 1 - (last_reply - start)
    places = range(len(stored) - 1, start, -1)
    equal = (at for at in places if id_after(ids[at - start - 1], facts[start].identity) == ids[at - start])
    best = None
    for first in chain([usual] * (usual > start), islice(equal, _MOST_WINDOW_STARTS)):
        found = _Walk(stored, ids, start, by_id, resent).run_from(first)
        if found and (not best or len(found.new_facts) < len(best.new_facts)):
            best = found
        if best and len(best.new_facts) < len(facts) - last_reply:
            break
    return best


class _Walk:
    """One pass over a stored and a resent history, which pairs their messages and records the changes."""

    def __init__(
        self, stored: History, ids: Sequence[str], start: int, known: Mapping[str, Wording], resent: Resent
    ) -> None:
        self.stored, self.start, self.known, self.resent = stored, start, known, resent
        self.ids = [stored[start - 1].id, *ids]
        self.bodies = list(resent.bodies[:start])
        self.next = start
        """The index of the next resent message. The next stored one is at `len(self.bodies)`."""
        self.wordings: list[Wording] = []
        self.inserts: list[Insert] = []
        self.moved = {each.key for each in known.values() if each.body == REMOVED}
        self.after_made_up = False
        self.differences, self.doubtful = 0, False
        self.dropped = range(0)

    def run_from(self, first: int) -> Alignment | None:
        """Treat the stored messages up to `first` as dropped, and walk on if `first` matches the next one."""
        self.dropped = range(self.start, first)
        self.bodies += [REMOVED] * len(self.dropped)
        if not self._is_equal(first, self.next):
            [meta], [body] = self.stored.read(first, first + 1)
            if not self._is_same(meta, self.resent.parse(body), self._resent()):
                return None
        return self.run()

    def run(self) -> Alignment | None:
        """Walk to the first edit or the end, then keep what was aligned up to the last shared reply."""
        facts, end = self.resent.facts, self.start + len(self.ids) - 1
        at_last_shared_reply = None
        while (position := len(self.bodies)) < end and self.next < len(facts):
            if self._is_equal(position, self.next):
                self._pair()
            elif not self._record_difference(position):
                break
            paired = len(self.bodies) > position and self.bodies[-1]
            if (
                paired
                and facts[self.next - 1].role == "assistant"
                and not self._follows_made_up(self.next - 1)
            ):
                at_last_shared_reply = len(self.bodies), self.next, len(self.wordings), len(self.inserts)
        if not at_last_shared_reply:
            return None
        length, self.next, wordings, inserts = at_last_shared_reply
        del self.bodies[length:], self.wordings[wordings:], self.inserts[inserts:]
        return self._with_the_rest()

    def _with_the_rest(self) -> Alignment:
        """Build the alignment. The remaining messages are new, except for notes that only moved there."""
        facts, bodies, new = self.resent.facts, self.resent.bodies, list[int]()
        removed = {each.key for each in self.wordings if each.body == REMOVED}
        while self.next < len(facts):
            near = (
                removed
                and len(facts) - self.next <= _NEAR_THE_END
                and facts[self.next].role in ("user", "system")
            )
            if near and self._key(self.resent.parse(bodies[self.next])) in removed:
                self._insert(Position(len(self.bodies) + len(new)))
            else:
                new.append(self.next)
                self.next += 1
        rewording = Rewording(self.wordings, self.inserts, self.dropped)
        tail = [facts[at] for at in new], [bodies[at] for at in new]
        return Alignment(
            self.ids[len(self.bodies) - self.start],
            self.bodies,
            rewording,
            *tail,
            self.differences,
            self.doubtful,
        )

    def _is_equal(self, position: int, index: int) -> bool:
        """Tell whether the stored message at `position` has the identity of the resent one at `index`."""
        at = position - self.start
        in_range = at + 1 < len(self.ids) and index < len(self.resent.facts)
        return in_range and id_after(self.ids[at], self.resent.facts[index].identity) == self.ids[at + 1]

    def _follows_made_up(self, index: int) -> bool:
        resent = self.resent
        may = resent.client.makes_up_turns and index and resent.facts[index - 1].role == "user"
        return bool(may and resent.client.made_up(resent.parse(resent.bodies[index - 1])))

    def _pair(self, wording: Wording | None = None) -> None:
        self.bodies.append(self.resent.bodies[self.next])
        self.next += 1
        self.wordings += [wording] if wording else []
        self.after_made_up = False

    def _record_difference(self, position: int) -> bool:
        """Record a difference as a rewording, a removal or an insert. Return False if it is an edit."""
        resent, message_id = self.resent, self.ids[position - self.start + 1]
        facts, last_seen = resent.facts[self.next], self.known.get(message_id)
        if last_seen and last_seen.body and last_seen.key == facts.identity.digest.hex():
            self._pair(last_seen)
            return True
        if resent.renamed.get((message_id, facts.identity.digest)):
            self._pair(last_seen if last_seen and last_seen.body and facts.calls else None)
            return True
        if last_seen and not last_seen.body and not self._is_back(last_seen):
            self._remove(last_seen)
            return True

        [meta], [body] = self.stored.read(position, position + 1)
        original, now = resent.parse(body), self._resent()
        before = resent.parse(last_seen.body) if last_seen and last_seen.body else original
        removable, insertable = self._is_removable(meta, original), self._is_insertable(now)
        if removable and (self.after_made_up or self._is_equal(position + 1, self.next)):
            self._remove(self._removal(meta, original))
        elif insertable and self._is_equal(position, self.next + 1):
            self._insert(meta.position)
        elif self._is_same(meta, before, now):
            self._pair(self._rewording(meta, original, before, now))
        elif insertable and not (removable and gist.is_note(original, resent.client)):
            self._insert(meta.position)
        elif removable:
            self._remove(self._removal(meta, original))
        else:
            return False
        return True

    def _is_back(self, removed: Wording) -> bool:
        """Tell whether a removed made-up turn has reappeared in its old place, perhaps reworded."""
        return removed.key.startswith(_MADE_UP) and removed.key == self._key(self._resent())

    def _resent(self) -> ParsedMessage:
        return self.resent.parse(self.resent.bodies[self.next])

    def _is_same(self, meta: MessageMeta, before: ParsedMessage, now: ParsedMessage) -> bool:
        """Tell whether a changed message is only a rewording of its previous version."""
        if before.role != now.role:
            return False
        if now.role == "assistant":
            return gist.same_answer(before, now) or (
                self._follows_made_up(self.next) and not self.after_made_up
            )
        is_last_turn = meta.turn == self.stored.last.turn and meta.id not in self.known
        return now.role == "system" or gist.same_words(before, now, self.resent.client, is_last_turn)

    def _is_removable(self, meta: MessageMeta, message: ParsedMessage) -> bool:
        """Tell whether a client may drop this stored message without making an edit.

        It may drop its own notes, reasoning, and the calls and results between replies. It may also move a
        message to near the end.
        """
        if message.role == "assistant":
            return self.after_made_up or not message.text
        client, facts = self.resent.client, self.resent.facts
        if message.role == "tool":
            return not gist.typed(message, client)
        near = range(max(self.next + 1, len(facts) - _NEAR_THE_END), len(facts))
        moved = (
            self._is_equal(meta.position + 1, self.next) and self.stored[meta.position + 1].role != "system"
        )
        if gist.is_note(message, client):
            around = (
                self.stored[at].role
                for at in (meta.position - 1, min(meta.position + 1, len(self.stored) - 1))
            )
            return (
                message.role == "system"
                or bool(client.made_up(message))
                or bool({"user", "tool"} & {*around})
            )
        return moved and any(self._is_equal(meta.position, index) for index in near)

    def _is_insertable(self, message: ParsedMessage) -> bool:
        """Tell whether a resent message may be a note that the client put among the stored ones."""
        if message.role not in ("user", "system"):
            return False
        client, facts = self.resent.client, self.resent.facts
        # Alone in its turn, even a message that is all tags or brackets is the user's own.
        beside_question = [each.role for each in facts[max(self.next - 1, 0) : self.next + 2]].count(
            "user"
        ) > 1
        after_result = self.next and facts[self.next - 1].role == "tool"
        placed = message.role == "system" or beside_question or after_result or client.made_up(message)
        return bool(placed and gist.is_note(message, client)) or self._key(message) in self.moved

    def _key(self, message: ParsedMessage) -> str:
        """Return the key that identifies a note at any position: a made-up turn's name, or else a digest."""
        name = self.resent.client.made_up(message)
        return _MADE_UP + name if name else identify(message).digest.hex()

    def _removal(self, meta: MessageMeta, message: ParsedMessage) -> Wording:
        growth = Sizes(-meta.tokens, -meta.output_tokens, -meta.argument_tokens)
        return Wording(meta.id, meta.position, self._key(message), growth, REMOVED, meta.role == "user")

    def _remove(self, wording: Wording) -> None:
        self.bodies.append(REMOVED)
        self.wordings.append(wording)
        self.moved.add(wording.key)
        self.after_made_up = wording.key.startswith(_MADE_UP)

    def _insert(self, before: Position) -> None:
        """Record the next resent message as an insert, together with its reply if the client made both up."""
        resent = self.resent
        stop = self.next + 1
        stop += (
            stop < len(resent.facts)
            and resent.facts[stop].role == "assistant"
            and self._follows_made_up(stop)
        )
        facts, bodies = resent.facts[self.next : stop], resent.bodies[self.next : stop]
        self.inserts.append(
            Insert(before, bodies, [each.role for each in facts], sum([each.tokens for each in facts]))
        )
        self.next = stop

    def _rewording(
        self, meta: MessageMeta, original: ParsedMessage, before: ParsedMessage, now: ParsedMessage
    ) -> Wording | None:
        """Return the wording to record for a changed message, and update `differences` and `doubtful`.

        `original` is the stored message, `before` the version last seen, and `now` the resent one. If only
        call ids have changed, no new wording is needed unless a call is still open.
        """
        facts, client, text = self.resent.facts[self.next], self.resent.client, now.transcript
        last = self.stored.last
        # The result of a call that is still open will be stored under the call's new id.
        open_call = last.unfinished and facts.calls and meta.total_results == last.total_results
        if text == original.transcript and not open_call:
            self.resent.renamed[meta.id, facts.identity.digest] = True
            last_seen = self.known.get(meta.id)
            return last_seen if last_seen and last_seen.body and facts.calls else None
        self.differences += len(set(text.split()) - set(before.transcript.split()))
        pruned = facts.tokens < meta.tokens and (
            2 * facts.tokens < meta.tokens or facts.tokens < _PLACEHOLDER_TOKENS
        )
        self.doubtful |= now.role in ("user", "tool") and not pruned and not client.made_up(now)
        outputs = facts.output_tokens if meta.output_tokens or meta.role == "tool" else 0
        sizes = (
            facts.tokens - meta.tokens,
            outputs - meta.output_tokens,
            facts.argument_tokens - meta.argument_tokens,
        )
        body, differ = (
            bytes(self.resent.bodies[self.next]),
            client.words(original) != client.words(now),
        )
        return Wording(meta.id, meta.position, facts.identity.digest.hex(), Sizes(*sizes), body, differ)
