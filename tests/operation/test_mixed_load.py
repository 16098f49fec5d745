"""A seeded mix of every kind of request, through two processes on one database."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.marks import on_both_databases
from tests.support.transcript import filler

CLIENTS, STEPS, SHARED = 6, 30, ("first", "second")


def any_change_or_read(source, chat):
    """Make one REST call, on a conversation that another client may be changing or deleting."""
    page = chat.rest("GET", "/messages")
    message = source.choice(page.json().get("data") or [{"id": "none"}])["id"]
    calls = [
        ("PUT", f"/messages/{message}/pin", {"scope": source.choice(["turn", "message"])}),
        ("DELETE", f"/messages/{message}/pin", None),
        ("POST", "/compact", {"keep_turns": source.randrange(3)}),
        ("POST", "/undo", {}),
        ("POST", "/simulate", {}),
        ("GET", "/context", None),
        ("GET", "/export", None),
    ]
    return [page, chat.rest(*source.choice(calls)), chat.rest("GET", "/messages", q="question")]


@on_both_databases
def test_nothing_fails_or_hangs_and_every_message_is_found(start_server, converse, summarizer, database):
    api = "chat" if database == "sqlite" else "responses"
    first = start_server()
    servers = [first, start_server(database_url=first.settings["database_url"])]
    converse(server=first).summarize_with(summarizer, context_window=3000, recall_tokens=200, digest=True)

    def client(seed):
        source, responses = random.Random(seed), []
        own = converse(api, server=first, id=f"own-{seed}", stream=seed % 2 == 0)
        own.say()
        for _ in range(STEPS):
            server = own.server = source.choice(servers)
            shared = converse(api, server=server, id=source.choice(SHARED), history="append")
            [action] = source.choices(
                ["say", "edit", "rest", "append", "shared", "delete"], [6, 1, 3, 3, 2, 1]
            )
            if action == "edit":
                own.rewind(source.randrange(own.turn) or 1)
            if action in ("say", "edit"):
                own.say(f"Question {filler(source.randrange(200) + 1)}", calls=source.randrange(2))
            elif action == "append":
                responses.append(shared.post())
            elif action == "delete":
                responses.append(shared.rest("DELETE"))
            else:
                responses += any_change_or_read(source, own if action == "rest" else shared)
        return own, responses

    with ThreadPoolExecutor(CLIENTS) as pool:
        results = list(pool.map(client, range(CLIENTS)))

    statuses = Counter(response.status_code for _, responses in results for response in responses)
    assert max(statuses) < 500, statuses
    assert statuses[200] > 50
    for own, _ in results:
        assert own.read(own.stored()).turns == list(range(1, own.turn + 1))
        assert (
            own.read([row["message"] for row in own.messages(q="question")]).turns
            == own.read(own.stored()).turns
        )
    assert ['"level":"error"' in server.logs for server in servers] == [False, False]
