"""A bad request gets a 4xx that names the field, reaches no model and leaves the history alone."""

import pytest

from tests.support.checks import failure, proxy_failure
from tests.support.marks import on_both_databases
from tests.support.replies import Error


@pytest.fixture
def chat(converse, api):
    chat = converse(api)
    chat.say()
    yield chat
    chat.headers, chat.body = {}, {}
    assert chat.stored() == chat.transcript


def post_bytes(chat, content):
    request = chat.request()
    del request.headers["content-length"]
    return chat.server.http.post(request.url, headers=request.headers, content=content)


def assert_names(chat, response, field, statuses=(422,)):
    assert response.status_code in statuses, response.text
    error = proxy_failure(response, response.status_code, chat.api)
    assert field in (error["message"] if chat.api == "messages" else error["param"]).lower()
    assert len(chat.model.requests) == 1


def test_malformed_json_is_a_400(chat, api):
    latin_1 = chat.request().content.replace(b"Question", b"Caf\xe9")
    for content in [b"", b"{", b'{"model": "m",}', latin_1, b'{"a": 1} {"b": 2}', b'{"a": NaN}']:
        proxy_failure(post_bytes(chat, content), 400, api)


def test_a_body_that_is_not_an_object_is_a_422(chat, api):
    for content in [b"[]", b"null", b'"text"', b"7"]:
        proxy_failure(post_bytes(chat, content), 422, api)


def test_messages_of_the_wrong_shape_name_the_field(chat):
    for messages in [7, {"role": "user"}, ["hello"], [None], [{"role": 7, "content": "Hi"}]]:
        chat.body = {chat.wire.FIELD: messages}
        assert_names(chat, chat.post(), chat.wire.FIELD)


def test_a_model_that_is_not_a_name_names_the_field(chat):
    for model in [7, ["a"], {"name": "a"}]:
        chat.body = {"model": model}
        assert_names(chat, chat.post(), "model")


def test_odd_messages_are_refused_by_cutline_or_the_upstream_but_never_crash(chat):
    chat.model.default = Error(400)
    odd_values = [7, True, {}, [7], [None], [[]], [{}], [{"type": 7}], [{"type": "text", "text": 7}]]
    odd_values += [[{"type": "tool_result", "content": 7}], [{"id": [], "function": 7}]]
    for value in odd_values:
        for message in [
            {"role": "user", "content": value},
            {"role": "assistant", "content": "Hi", "tool_calls": value, "reasoning_details": value},
            {"role": "tool", "content": "Hi", "tool_call_id": value},
            {"role": "user", "content": "Hi", "type": value},
        ]:
            assert chat.post([message, chat.question()]).status_code in (400, 422), message


def test_odd_parameters_are_refused_by_cutline_or_the_upstream_but_never_crash(chat):
    chat.model.default = Error(400)
    names = ["max_tokens", "max_output_tokens", "tools", "stream", "stream_options", "user", "metadata"]
    for name in [*names, "system", "instructions", "previous_response_id"]:
        for value in ["text", -1, 1e300, [7], {"a": 7}]:
            chat.body = {name: value}
            assert chat.post().status_code in (400, 422), chat.body


@pytest.mark.parametrize("header", ["x-workspace", "x-agent", "x-conversation-id"])
def test_a_bad_name_names_its_header(chat, header):
    for name in ["two words", "a/b", "..", "x" * 201, "100%", "é".encode()]:
        chat.headers = {header: name}
        assert_names(chat, chat.post(), header)


def test_an_unknown_history_mode_names_its_header(chat):
    chat.headers = {"x-history": "partial"}

    assert_names(chat, chat.post(), "x-history")


def test_append_needs_an_id(chat):
    chat.headers = {"x-history": "append", "x-conversation-id": None}

    assert_names(chat, chat.post(), "x-conversation-id", statuses=(400, 422))


@on_both_databases
def test_the_longest_and_oddest_legal_names_work(converse):
    chat = converse(id="A.z_0:9@-" + "x" * 191, agent="..a")

    chat.talk(2)

    assert (chat.get()["agent"], chat.get()["turns"]) == ("..a", 2)


def test_an_unknown_route_or_method_is_an_error_in_the_envelope(server):
    failure(server.http.get("/api/v1/nothing"), 404)
    failure(server.http.put("/api/v1/policy"), 405)


def test_an_append_with_nothing_new_is_refused(chat):
    chat.history = "append"

    assert_names(chat, chat.post([]), chat.wire.FIELD)


def test_a_field_that_cannot_be_decoded_never_crashes(chat):
    chat.model.default = Error(400)
    start = chat.request().content[:-1] + b', "stream": true, '
    deep = b'{"a":' * 600 + b"1" + b"}" * 600
    for name in [b"stream_options", b"conversation", b"previous_response_id", b"thread", b"tools"]:
        for value in [b"1e999", b"[%b]" % deep]:
            assert post_bytes(chat, b'%b"%b": %b}' % (start, name, value)).status_code in (400, 422), name


@pytest.mark.parametrize("base", ["/v1", "/openai", "/openai/v1", "/v1/openai", "/w/one/a/two/openai/v1"])
def test_an_error_in_the_messages_api_has_its_envelope_under_every_base(server, base):
    response = server.http.post(f"{base}/messages", content=b"{")

    assert (response.status_code, response.json()["type"]) == (400, "error")
