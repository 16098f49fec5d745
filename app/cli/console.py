"""`cutline console`."""

import threading
import webbrowser

import click

from app.cli import options
from app.cli.finding import mention_env_file, running_server
from app.cli.ids import find_conversation
from app.cli.rest import Server, segment
from app.cli.terminal import notice, say

_PROBE_SECONDS = 10


@click.command()
@click.argument("conversation_id", metavar="[ID]", required=False)
@options.workspace
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def console(conversation_id: str | None, workspace: str | None, no_browser: bool) -> None:
    """Open the console in a browser.

    If no server is running, this serves the usual database until it is interrupted.

    \b
    Examples:
      cutline console
      cutline console last
    """
    if server := running_server():
        address = server.url + _page(server, workspace, conversation_id)
        say(address)
        if not no_browser:
            webbrowser.open(address)
        return
    mention_env_file("With no server running, this command")
    from app.cli.server import serve_console
    from app.cli.viewer import viewer

    with viewer() as database:
        page = _page(database, workspace, conversation_id)

    def announce(url: str) -> None:
        say(url + page)
        notice("Serving the console. Press Ctrl-C to stop.")
        if not no_browser:
            # Opening may wait for the browser, which waits for the server.
            threading.Thread(target=webbrowser.open, args=[url + page], daemon=True).start()

    serve_console(announce)


def _page(server: Server, workspace: str | None, conversation_id: str | None) -> str:
    """Return the console's path for a workspace or a conversation. Asking shows a server that is down."""
    server.send("GET", "/healthz", None, _PROBE_SECONDS)
    page = f"/#/w/{segment(server.workspace(workspace))}"
    if conversation_id is None:
        return page
    return f"{page}/c/{segment(find_conversation(server, workspace, conversation_id)['id'])}"
