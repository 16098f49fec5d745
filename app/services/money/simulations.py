"""Trying a policy on a stored conversation."""

import time

from app import lanes
from app.core.planning.state import ExchangeStats
from app.core.simulation import Replay
from app.core.tokens import ReportedUsage
from app.dialects import DIALECTS
from app.dialects.rendering import render_messages
from app.services.access import ConversationRef
from app.services.caches import digest_cache
from app.services.money.reports import DECIMALS
from app.services.policies import Trial
from app.services.runtime import Runtime
from app.store import exchanges, messages
from app.store.db.database import Connection
from app.upstream.tariffs import tariff_of
from app.views import money as views


async def simulate(runtime: Runtime, ref: ConversationRef, trial: Trial) -> views.Simulation:
    """Replay the main branch as if the trial's policy had been in force from its first message."""

    def read(connection: Connection) -> views.Simulation:
        stored = ref.find(connection)
        policy = runtime.policies.tried(connection, stored, trial)
        plan_input = runtime.snapshots.between_requests(connection, stored, policy).input
        # Each message is replayed as it was first sent, even if its client rewrote it later.
        plan_input.history = messages.history_through(connection, stored.pk, stored.head_id)
        # A replay builds a digest for every cut. It gets its own cache, so that it does not evict the digests
        # of live conversations.
        plan_input.digests = digest_cache()
        dialect = DIALECTS[stored.api]
        replay = Replay(
            plan_input, stored.api, lambda plan: render_messages(dialect, plan, None, None).bodies
        )
        outcome = replay.run(between_requests=lanes.stop_if_cancelled)
        usd = _usd(runtime, exchanges.decode(stored.latest), plan_input.policy.summarizer_model or "", replay)
        return views.Simulation(**outcome._asdict(), usd=usd, context_window=plan_input.window)

    await runtime.indexer.catch_up((await runtime.transactions.read(ref.find, lanes.LOOP)).pk)
    return await runtime.transactions.read(read, lanes.SIMULATION)


def _usd(runtime: Runtime, latest: ExchangeStats, summarizer: str, replay: Replay) -> float | None:
    """Price a replay at today's prices, or return None if a model has no known price.

    Cache reads and writes are priced only as far as the conversation's last reply shows that the provider has
    them.
    """
    last, requests = latest.usage, list[ReportedUsage]()
    for each in replay.requests:
        cached = each.cached if last.cached or last.cache_write else 0
        written = (each.prompt or 0) - (cached or 0) if last.cache_write else 0
        written_for_hour = written if last.cache_write_hour else 0
        requests.append(ReportedUsage(each.prompt, each.completion, cached, written, written_for_hour))
    usd = 0.0
    for model, calls in ((latest.model, requests), (summarizer, replay.summaries)):
        tariff = tariff_of(runtime.settings.prices, model, time.time(), runtime.upstreams.serving(model).url)
        if calls and not (model and tariff):
            return None
        usd += sum(map(tariff.usd, calls)) if tariff else 0
    return round(usd, DECIMALS)
