"""Stands in for the coding agent that it is named after. It finds its base URL and headers as that one does.

Each line of its input names a model to ask, or after `!` is a shell command, or is `status line`.
It prints what it was given, and each result. With SESSION set, it keeps its history in that file, and sends
the file's name as its id.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path


def flag_file(name):
    [path] = [argument.partition("=")[2] for argument in sys.argv if argument.startswith(f"{name}=")]
    return json.loads(Path(path).read_text())


def claude():
    headers = dict(line.split(": ") for line in os.environ["ANTHROPIC_CUSTOM_HEADERS"].splitlines())
    mcp = flag_file("--mcp-config")["mcpServers"]["cutline"]["url"]
    return f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", headers, mcp


def codex():
    pairs = [sys.argv[at + 1].partition("=") for at, argument in enumerate(sys.argv) if argument == "-c"]
    settings = {name: json.loads(value) for name, _, value in pairs}
    if "openai_base_url" in settings:
        return f"{settings['openai_base_url']}/responses", {}, settings["mcp_servers.cutline.url"]
    own = f"model_providers.{settings['model_provider']}."
    headers = {name.rpartition(".")[2]: settings[name] for name in settings if f"{own}http_headers" in name}
    return f"{settings[f'{own}base_url']}/responses", headers, settings["mcp_servers.cutline.url"]


def opencode():
    settings = json.loads(os.environ["OPENCODE_CONFIG_CONTENT"])
    options = settings["provider"]["openai"]["options"]
    return f"{options['baseURL']}/chat/completions", options["headers"], settings["mcp"]["cutline"]["url"]


def aider():
    headers = flag_file("--model-settings-file")[-1]["extra_params"]["extra_headers"]
    return f"{os.environ['OPENAI_API_BASE']}/chat/completions", headers, None


def tell(**facts):
    print(json.dumps(facts), flush=True)


def tell_of_interrupts():
    while signal.sigwait([signal.SIGINT]):
        os.write(1, b'{"interrupted": true}\n')


def shell(command, **options):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
    tell(status=done.returncode, out=done.stdout, err=done.stderr)


def ask(model):
    file = Path(session) if session else None
    messages = json.loads(file.read_text()) if file and file.exists() else []
    messages.append({"role": "user", "content": f"Hello {os.urandom(4).hex()}"})
    body = {"input": messages} if url.endswith("responses") else {"messages": messages, "max_tokens": 9}
    own = {"authorization": "Bearer own-sign-in"} | ({"x-claude-code-session-id": session} if session else {})
    request = urllib.request.Request(url, json.dumps({"model": model, **body}).encode(), headers | own)
    with urllib.request.urlopen(request) as reply:
        if file:
            file.write_text(
                json.dumps([*messages, {"role": "assistant", "content": json.load(reply)["content"]}])
            )
        tell(status=reply.status)


if __name__ == "__main__":
    url, headers, mcp = globals()[Path(sys.argv[0]).name]()
    session = os.environ.get("SESSION")
    # A handler would not run until the next line of input, if its signal came just before the read.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    threading.Thread(target=tell_of_interrupts, daemon=True).start()
    tell(pid=os.getpid(), url=url, mcp=mcp, arguments=sys.argv[1:])
    for line in map(str.strip, sys.stdin):
        if line == "status line":
            shell(flag_file("--settings")["statusLine"]["command"], input=json.dumps({"session_id": session}))
        elif line.startswith("!"):
            shell(line[1:], stdin=subprocess.DEVNULL)
        else:
            ask(line)
    sys.exit(3)
