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
        address = server.url + _console_path(server, workspace, conversation_id)
        say(address)
        if not no_browser:
            webbrowser.open(address)
        return
    mention_env_file("With no server running, this command")
    from app.cli.server import serve_console
    from app.cli.viewer import viewer

    with viewer() as database:
        page = _console_path(database, workspace, conversation_id)

    def announce(url: str) -> None:
        say(url + page)
        notice("Serving the console. Press Ctrl-C to stop.")
        if not no_browser:
            # `webbrowser.open` may block until the page has loaded, and the server has yet to start serving.
            threading.Thread(target=webbrowser.open, args=[url + page], daemon=True).start()

    serve_console(announce)


def _console_path(server: Server, workspace: str | None, conversation_id: str | None) -> str:
    """Return the console's path for a workspace or a conversation.

    It calls the health check first, so that a server which is down is reported before a browser opens.
    """
    server.send("GET", "/healthz", None, _PROBE_SECONDS)
    page = f"/#/w/{segment(server.workspace(workspace))}"
    if conversation_id is None:
        return page
    return f"{page}/c/{segment(find_conversation(server, workspace, conversation_id)['id'])}"
