"""Where the size of a model's window comes from."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.environment import eventually, unique
from tests.support.marks import on_both_databases
from tests.support.replies import Error, Gate, Raw, Reset
from tests.support.server import Server
from tests.support.upstream import Upstream, json_reply
from tests.window.histories import QUESTION, WINDOW, preload


@pytest.fixture(scope="module")
def provider():
    """An upstream whose routes these tests may change."""
    with Upstream() as provider:
        yield provider


@pytest.fixture(scope="module")
def provider_server(provider, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), provider.url) as server:
        yield server


@pytest.fixture
def chat_with(converse, provider, provider_server, monkeypatch):
    def open_chat(api="chat", *, routes=None, **options):
        for path, reply in (routes or {}).items():
            monkeypatch.setitem(provider.routes, path, reply)
        return converse(api, server=provider_server, model=provider.model(**options))

    return open_chat


def window_of(chat):
    usage = chat.usage()
    return usage["context_window"], usage["context_window_source"]


def discover(chat, window):
    chat.say()
    eventually(lambda: window_of(chat) == (window, "upstream"), f"a window of {window}")


def loaded(name, size):
    return {"name": name, "model": name, "context_length": size}


LISTINGS = {
    "vllm": {"max_model_len": 6000},
    "llama.cpp": {"meta": {"n_ctx": 6000, "n_ctx_train": 131072}},
    "openrouter": {"context_length": 6000},
    "groq": {"context_window": 6000},
    "mistral": {"max_context_length": 6000},
    "anthropic": {"max_input_tokens": 6000, "max_tokens": 2000},
}


@pytest.mark.parametrize("kind", LISTINGS)
def test_the_model_list_gives_the_window(chat_with, provider, kind):
    provider.model(listing={"max_model_len": 999})
    chat = chat_with(listing=LISTINGS[kind])
    discover(chat, 6000)
    usage = chat.usage()
    assert usage["percent"] == pytest.approx(usage["used_tokens"] / 60, abs=0.1)


def test_llama_cpp_gives_its_slot_size_and_not_the_trained_one(chat_with):
    props = json_reply({"default_generation_settings": {"n_ctx": 2048}, "total_slots": 4})
    discover(chat_with(routes={"/props": props}, listing={"meta": {"n_ctx_train": 131072}}), 2048)


def test_lm_studio_gives_the_loaded_size_and_not_the_largest(chat_with):
    name = unique("model")
    instance = {"id": name, "config": {"context_length": 8192}}
    listed = {"models": [{"key": name, "max_context_length": 131072, "loaded_instances": [instance]}]}
    discover(chat_with(name=name, routes={"/api/v1/models": json_reply(listed)}), 8192)


@pytest.mark.parametrize("tag", ["", ":latest"])
def test_ollama_gives_the_loaded_size(chat_with, tag):
    name = unique("model")
    running = json_reply({"models": [loaded("other:8b", 999), loaded(name + tag, 4096)]})
    discover(chat_with(name=name, routes={"/api/ps": running}), 4096)


def test_ollama_is_asked_again_once_the_first_request_has_loaded_the_model(chat_with):
    name, loading, asked = unique("model"), Gate("Answer"), []

    def running(request):
        asked.append(request)
        return json_reply({"models": [loaded(name, WINDOW)] if loading.released.is_set() else []})

    # Ollama never refuses a long prompt, so its word is the only thing that keeps the chat inside.
    chat = chat_with(name=name, routes={"/api/ps": running}, default=loading)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(chat.say)
        eventually(lambda: asked, "the first look at the loaded models")
        loading.release()
        first.result()
    chat.talk(30, QUESTION)
    assert window_of(chat) == (WINDOW, "upstream")
    assert max(request.tokens for request in chat.model.requests) < WINDOW


def test_the_model_list_is_read_with_the_callers_credential(chat_with, provider):
    listing = provider.routes["/v1/models"]

    def guarded(request):
        allowed = request.headers.get("x-api-key") == "sk-ant-1" and "anthropic-version" in request.headers
        return listing if allowed else Error(401, "invalid x-api-key")

    chat = chat_with("messages", routes={"/v1/models": guarded}, listing=LISTINGS["anthropic"])
    chat.headers["x-api-key"] = "sk-ant-1"
    discover(chat, 6000)


def test_a_discovered_window_is_kept_to_with_no_policy_set(converse, upstream, api):
    chat = converse(api, model=upstream.model(window=WINDOW, listing={"max_model_len": WINDOW}))
    discover(chat, WINDOW)
    assert chat.talk(25, QUESTION).hidden_turns > 0
    assert chat.model.refused == []


def test_a_well_known_model_is_found_in_the_table(chat_with):
    chat = chat_with(name="gpt-4o")
    chat.say()
    eventually(lambda: window_of(chat) == (128_000, "table"), "the table's figure")


def test_the_policy_comes_before_the_upstream_and_the_upstream_before_the_table(chat_with):
    chat = chat_with(name="gpt-4o-mini", listing={"max_model_len": 6000})
    discover(chat, 6000)
    chat.policy(context_window=9000)
    assert window_of(chat) == (9000, "policy")
    chat.policy(context_window=None)
    assert window_of(chat) == (6000, "upstream")


def test_an_unknown_window_stays_unknown_and_cuts_nothing(chat_with):
    chat = chat_with()
    assert chat.talk(3, QUESTION * 20).sent.turns == [1, 2, 3]
    assert window_of(chat) == (None, None)
    assert chat.usage()["percent"] is None


def test_a_model_list_that_hangs_holds_up_no_request(chat_with, provider):
    gate = Gate(provider.routes["/v1/models"])
    chat = chat_with(routes={"/v1/models": gate}, listing={"max_model_len": 6000})
    chat.say()
    asked = gate.wait()
    chat.say()
    assert window_of(chat) == (None, None)
    assert not asked.closed_early
    gate.release()
    eventually(lambda: window_of(chat) == (6000, "upstream"), "the late answer to count")


@pytest.mark.parametrize(
    "reply",
    [
        Error(500),
        Reset(),
        Raw([b"<html>Sign in</html>"], content_type="text/html"),
        json_reply([1, None, "x"]),
        json_reply({"data": [None, 3], "models": {"a": 1}, "default_generation_settings": []}),
    ],
    ids=["error", "reset", "html", "array", "shapes"],
)
def test_an_unusable_answer_on_one_route_leaves_the_next_to_be_tried(chat_with, reply):
    props = json_reply({"default_generation_settings": {"n_ctx": 2048}})
    discover(chat_with(routes={"/v1/models": reply, "/api/ps": reply, "/props": props}), 2048)


@pytest.mark.parametrize("size", [0, -1, True, "large", None])
def test_a_listed_size_that_is_no_size_is_passed_over(chat_with, size):
    props = json_reply({"default_generation_settings": {"n_ctx": 2048}})
    discover(chat_with(routes={"/props": props}, listing={"max_model_len": size}), 2048)


@on_both_databases
def test_a_limit_from_an_overflow_error_serves_other_chats_after_a_restart(converse, upstream, start_server):
    server, model = start_server(), upstream.model(window=WINDOW)
    first = converse(server=server, model=model, id="first")
    preload(first, [QUESTION] * 30)
    first.say()
    assert window_of(first) == (WINDOW, "overflow")
    refusals = len(model.refused)

    server.restart()
    second = converse(server=server, model=model, id="second")
    preload(second, [f"Another chat. {QUESTION}"] * 30)
    second.say()
    assert len(model.refused) == refusals
    assert window_of(second) == (WINDOW, "overflow")
