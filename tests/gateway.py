"""A real LiteLLM proxy on loopback. It takes many seconds to start, so a module shares one."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from filelock import FileLock

ROOT = Path(__file__).parent.parent
VENV = ROOT / ".venv-gateway"  # LiteLLM pins libraries that spotmark uses too.
API_KEY = "sk-only-for-tests-on-loopback"
# Without these, LiteLLM fetches its tables as it starts, and reads any .env above it.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "HF_HUB_OFFLINE": "1",
}


def route(name, upstream, model, **litellm_params):
    """The gateway's model `name`, which is `model` at the URL `upstream`, ending in /v1."""
    own = {"model": f"hosted_vllm/{model}", "api_base": upstream}
    return {"model_name": name, "litellm_params": own | litellm_params}


@contextmanager
def gateway(*routes, **general_settings):
    """Starts LiteLLM and yields its URL, ending in /v1. Requests to it need `API_KEY`."""
    program = _installed()
    config = {
        "model_list": routes,
        "general_settings": {"master_key": API_KEY} | general_settings,
        # One test's failure upstream must not take a route away from the next.
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
    }
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        Path(folder, "config.yaml").write_text(json.dumps(config))
        process = subprocess.Popen(
            [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)],
            cwd=folder,
            env=OFFLINE | {"PATH": os.environ["PATH"], "HOME": folder},
            stdout=output,
            stderr=output,
        )
        try:
            deadline = time.monotonic() + 300
            while not _is_up(f"http://127.0.0.1:{port}/health/liveliness"):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.3)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            process.wait()


def _installed():
    uv = sys.executable, "-m", "uv", "--quiet"
    VENV.mkdir(exist_ok=True)
    with FileLock(VENV / "installing"):
        if not (VENV / "pyvenv.cfg").exists():
            make = "venv", "--allow-existing", "--python", sys.executable, VENV
            subprocess.run([*uv, *make], check=True)
        install = "pip", "install", "--python", VENV, "--group", "gateway"
        subprocess.run([*uv, *install], check=True, cwd=ROOT)
    return VENV / "bin/litellm"


def _is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False
