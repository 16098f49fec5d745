"""Loading a history, with its cuts, pins and policy, as the planner's input."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import xxhash

from app import clients
from app.core.client import Client
from app.core.cuts import ManualCut, Pin
from app.core.history.branch import History
from app.core.history.chain import Turn
from app.core.history.message import Api
from app.core.history.rewording import Reanchored
from app.core.planning.given import PlanInput
from app.core.planning.state import ExchangeStats
from app.core.policy import Policy
from app.core.window import Window
from app.dialects import DIALECTS
from app.dialects.redacting import MessageRedactor
from app.services.caches import Caches
from app.services.policies import Policies
from app.services.windows import Windows
from app.store import cuts, exchanges, jobs, messages, pins, wordings
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.jobs import Job
from app.store.messages import StoredConversation


@dataclass(slots=True)
class ConversationSnapshot:
    """What one transaction sees of a history. It can be read only while that transaction lasts."""

    connection: Connection
    source: ConversationRecord | None
    """The conversation whose cuts, summaries and pins apply, where the history holds their anchors."""
    input: PlanInput
    window: Window
    pins: list[Pin]
    job: Job | None
    keeps_thinking: bool
    """True if the model does not check what precedes a thinking block, so that none is left out."""

    def exchanges(self, start: int, stop: int) -> Iterator[tuple[str, ExchangeStats]]:
        """Read the exchanges in a range of positions, oldest first, each with the id of its reply."""
        found = exchanges.within(self.connection, self.source.pk, start, stop) if self.source else []
        return ((exchange.anchor.id, exchange.stats) for exchange in reversed(found))


class PlanContext(NamedTuple):
    """What planning needs to know about a request besides its history: its owner, client and policy."""

    workspace: str
    conversation_id: str
    agent: str
    api: Api
    client: Client
    policy: Policy
    stats: ExchangeStats
    """The request's model, overhead and reply cap, and the carried state that it starts from."""
    redactions: bytes | None


def main_history(connection: Connection, conversation: ConversationRecord) -> History:
    return messages.history_through(connection, conversation.pk, conversation.head_id)


def present_history(connection: Connection, conversation: ConversationRecord) -> History:
    """Return the main branch as its client last worded it."""
    main = main_history(connection, conversation)
    return main.reworded(wordings.of(connection, conversation.pk)) if conversation.reworded else main


class Snapshots:
    """Builds the planner's input."""

    def __init__(self, windows: Windows, policies: Policies, caches: Caches) -> None:
        self._windows = windows
        self._policies = policies
        self._caches = caches

    def between_requests(
        self, connection: Connection, conversation: ConversationRecord, policy: Policy | None = None
    ) -> ConversationSnapshot:
        """Load a conversation as its next request will find it, or would under another policy."""
        workspace, agent, client = (
            conversation.workspace,
            conversation.agent,
            clients.named(conversation.client),
        )
        history, latest = present_history(connection, conversation), exchanges.decode(conversation.latest)
        policy = policy or self._policies.in_force(connection, workspace, agent, conversation.policy, client)
        context = PlanContext(
            workspace,
            conversation.id,
            agent,
            conversation.api,
            client,
            policy,
            latest,
            conversation.redactions,
        )
        return self.load(connection, context, history, history.next_turn, conversation)

    def load(
        self,
        connection: Connection,
        context: PlanContext,
        history: History,
        current: Turn,
        source: ConversationRecord | None,
        reanchored: Reanchored | None = None,
    ) -> ConversationSnapshot:
        """Load a history with those of the source's cuts and pins whose anchors it holds."""
        workspace, conversation_id, agent, api, client, policy, stats, redactions = context
        redactor = MessageRedactor(redactions)
        held_cuts: list[ManualCut] = []
        held_pins: list[Pin] = []
        job = None
        if source and source.marked:
            job = jobs.of(connection, source.pk)
            for cut in cuts.of(connection, source.pk, in_force=True):
                if history.holds(anchor := (reanchored or {}).get(cut.anchor.id, cut.anchor)):
                    held_cuts.append(dataclasses.replace(cut, anchor=anchor))
            held_pins = [pin for pin in pins.of(connection, source.pk) if history.holds(pin.anchor)]
        window = self._windows.of(
            connection, stats.model, policy.context_window, workspace, agent, stats.upstream
        )
        given = PlanInput(
            history=history,
            current=current,
            parse=redactor.parser(DIALECTS[api]),
            redacted=redactor.body if redactions else None,
            redactions=xxhash.xxh3_64_hexdigest(redactions) if redactions else "",
            policy=policy,
            window=window.tokens,
            overhead=stats.overhead,
            reply_cap=stats.reply_cap,
            state=stats.state,
            cuts=held_cuts,
            pinned={pin.anchor.turn for pin in held_pins if pin.scope == "turn"},
            pinned_messages={pin.anchor.position for pin in held_pins if pin.scope == "message"},
            client=client,
            signs_thinking=DIALECTS[api].signs_thinking,
            opens_with_thinking=stats.opens_with_thinking,
            storage=StoredConversation(connection, source.pk, marked=source.marked) if source else None,
            summarizing=job.position if job and job.running else None,
            digests=self._caches.digests,
            conversation=(workspace, conversation_id),
        )
        return ConversationSnapshot(connection, source, given, window, held_pins, job, stats.keeps_thinking)
