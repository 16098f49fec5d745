"""Long work runs in threads and short work on the event loop, and neither can hang the other."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.marks import on_both_databases


@on_both_databases
def test_chats_go_on_beside_exports(start_server, converse):
    server = start_server()
    exported, live = (converse(server=server, id=id) for id in ("exported", "live"))
    for chat in (exported, live):
        chat.policy(keep_turns=1)
        chat.talk(4)
        assert chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin", {"scope": "message"}).is_success

    with ThreadPoolExecutor(3) as pool:
        exports = pool.map(lambda _: exported.get("/export")["messages"], range(40))
        live.talk(15)

    assert list(exports) == [exported.transcript] * 40
    assert live.stored() == live.transcript
