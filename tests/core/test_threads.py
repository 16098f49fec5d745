"""A plan that waits for its storage holds up no other plan.

On PostgreSQL a thread's reads are run by the event loop. If the loop waited for that thread, both would hang.
"""

from concurrent.futures import ThreadPoolExecutor

from app.core.planning import planner
from tests.core.memory import MemoryChat
from tests.support.transcript import filler


class Interrupted:
    """A storage that calls `meanwhile` before each read."""

    def __init__(self, storage, meanwhile):
        self._storage, self._meanwhile = storage, meanwhile

    def __getattr__(self, name):
        self._meanwhile()
        return getattr(self._storage, name)


def chat_due_for_a_cut():
    chat = MemoryChat(context_window=3000, digest=True)
    chat.preload(2, filler(50))
    chat.pinned_messages = {2}
    list(chat.work(20, filler(60)))
    chat.change(context_window=1000)
    return chat


def test_another_thread_can_plan_during_each_read():
    def plan_last_turn(chat):
        return planner.plan(chat.input(chat.history.last.turn))

    waiting, other, boundaries = chat_due_for_a_cut(), chat_due_for_a_cut(), []
    with ThreadPoolExecutor(1) as thread:
        waiting.storage = Interrupted(
            waiting.storage,
            lambda: boundaries.append(thread.submit(plan_last_turn, other).result(20).boundary),
        )
        plan = plan_last_turn(waiting)

    assert plan.hidden_steps > 10
    assert set(boundaries) == {plan.boundary}
