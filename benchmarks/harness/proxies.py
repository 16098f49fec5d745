"""The proxies that are compared: how each is installed and configured."""

import argparse
import asyncio
import json
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.chats import CUTTING_POLICY, WINDOW
from benchmarks.harness.cutline import KEY, run_cutline
from benchmarks.harness.fast_upstream import AGENT_MODEL, MODEL
from benchmarks.harness.processes import HOST, Server, free_port, serve

PEERS = {
    "litellm": "litellm[proxy]==1.108.22",
    "headroom": "headroom-ai[proxy]==0.42.0",
    "context-guardian": "context-guardian==0.12.0",
}
POSTGRES_REPLICAS = {"cutline-postgres": 1, "cutline-postgres-2": 2}
TITLES = {
    "cutline": "Cutline",
    "baseline": "Cutline, baseline",
    "litellm": "LiteLLM",
    "headroom": "Headroom",
    "context-guardian": "context-guardian",
    "cutline-postgres": "Cutline, PostgreSQL",
    "cutline-postgres-2": "Cutline, PostgreSQL, 2 replicas",
}
_POLICY = CUTTING_POLICY | {"digest": True}

# Headroom imports LiteLLM, so both need these to stay off the network.
_LITELLM_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_TELEMETRY_DISABLED": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "HF_HUB_OFFLINE": "1",
}


@dataclass
class Proxy:
    """Its servers, or none for calls straight to the upstream."""

    title: str
    servers: list[Server]
    chat_urls: list[str]

    async def cpu_seconds(self) -> float:
        return sum(await asyncio.gather(*(server.settled_cpu_seconds() for server in self.servers)))

    def memory_mb(self) -> float:
        return sum(server.memory_mb() for server in self.servers)


def add_proxy_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--proxies", nargs="+", choices=TITLES, help="default: all that can run")
    parser.add_argument("--peers-dir", type=Path, help="where the peers are, or are to be, installed")
    parser.add_argument("--database-url", help="a scratch PostgreSQL database, for the cutline-postgres rows")
    parser.add_argument("--baseline", type=Path, help="a checkout of another version of Cutline, to compare")
    parser.add_argument("--rounds", type=int, default=3)


def prepare_proxies(options: argparse.Namespace) -> list[str]:
    """Name the proxies to run, and install the peers among them."""
    lacking = dict.fromkeys([] if options.peers_dir else PEERS, "--peers-dir")
    lacking |= dict.fromkeys([] if options.database_url else POSTGRES_REPLICAS, "--database-url")
    lacking |= dict.fromkeys([] if options.baseline else ["baseline"], "--baseline")
    names: list[str] = options.proxies or [name for name in TITLES if name not in lacking]
    for name in names:
        if name in lacking:
            sys.exit(f"{name} needs {lacking[name]}")
        if name in PEERS:
            _install(PEERS[name], options.peers_dir / name)
    return names


def _install(requirement: str, venv: Path) -> None:
    stamp = venv / "requirement.txt"
    if stamp.is_file() and stamp.read_text() == requirement:
        return
    print(f"Installing {requirement} in {venv}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/python", "-m", "pip", "install", "--quiet", requirement], check=True)
    stamp.write_text(requirement)


@asynccontextmanager
async def run_proxy(
    name: str, upstream_url: str, options: argparse.Namespace, policy: Mapping[str, object] = _POLICY
) -> AsyncIterator[Proxy]:
    """Run a proxy. Only Cutline takes the policy."""
    async with AsyncExitStack() as stack:
        if name in PEERS:
            start = {"litellm": _litellm, "headroom": _headroom, "context-guardian": _guardian}[name]
            venv = options.peers_dir.resolve() / name
            servers = [await stack.enter_async_context(start(venv, free_port(), upstream_url))]
        else:
            database_url = options.database_url if name in POSTGRES_REPLICAS else None
            checkout = options.baseline if name == "baseline" else None
            servers = [
                (
                    await stack.enter_async_context(run_cutline(upstream_url, database_url, policy, checkout))
                ).server
                for _ in range(POSTGRES_REPLICAS.get(name, 1))
            ]
        yield Proxy(TITLES[name], servers, [f"{server.url}/v1/chat/completions" for server in servers])


def _litellm(venv: Path, port: int, upstream_url: str) -> AbstractAsyncContextManager[Server]:
    model = {"model": f"openai/{MODEL}", "api_base": upstream_url, "api_key": "sk-upstream"}
    agent = {**model, "model": f"anthropic/{AGENT_MODEL}", "api_base": upstream_url.removesuffix("/v1")}
    config = {
        "model_list": [
            {"model_name": MODEL, "litellm_params": model},
            {"model_name": AGENT_MODEL, "litellm_params": agent},
        ],
        "litellm_settings": {"telemetry": False, "num_retries": 0},
    }
    flags = f"--config config.yaml --host {HOST} --port {port} --num_workers 1".split()
    env = {**_LITELLM_OFFLINE, "LITELLM_MASTER_KEY": KEY}
    return serve([str(venv / "bin/litellm"), *flags], port, env, {"config.yaml": json.dumps(config)})


def _headroom(venv: Path, port: int, upstream_url: str) -> AbstractAsyncContextManager[Server]:
    flags = f"proxy --host {HOST} --port {port} --workers 1 --no-telemetry --no-subscription-tracking".split()
    flags += ["--no-rate-limit", "--no-cache", "--disable-kompress"]
    for provider in ("openai", "anthropic", "gemini", "cloudcode", "vertex"):
        flags += [f"--{provider}-api-url", upstream_url.removesuffix("/v1")]
    vocabularies = next(venv.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers"))
    env = {
        **_LITELLM_OFFLINE,
        "HEADROOM_OFFLINE": "1",
        "HEADROOM_BEACON": "off",
        "HEADROOM_UPDATE_CHECK": "off",
        "HEADROOM_BINARIES_OFFLINE": "1",
        "HEADROOM_SKIP_UPSTREAM_CHECK": "1",
        "TIKTOKEN_CACHE_DIR": str(vocabularies),
    }
    return serve([str(venv / "bin/headroom"), *flags], port, env)


def _guardian(venv: Path, port: int, upstream_url: str) -> AbstractAsyncContextManager[Server]:
    off = ("VERSION_CHECK", "DETECT_CONTEXT", "OLLAMA_CONTEXT", "VERBOSE", "CALIBRATE")
    settings = {
        "HOST": HOST,
        "PORT": port,
        "UPSTREAM_URL": upstream_url,
        "NUM_CTX": WINDOW,
        # It remembers 32 summaries by default, which 32 growing conversations would thrash.
        "SUMMARY_MEMO": 256,
        **dict.fromkeys(off, 0),
    }
    env = {f"GUARDIAN_{name}": str(value) for name, value in settings.items()}
    return serve([str(venv / "bin/context-guardian")], port, env)
