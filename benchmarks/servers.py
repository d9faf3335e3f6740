"""Serving engines as peers in generation. Each is started on loopback, and sent all the prompts at once."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from peers import cache_options, gguf_of

_LLAMA_CPP_LANES = 32


def _llama_cpp(model, dtype):
    lanes = ["--parallel", _LLAMA_CPP_LANES, "--ctx-size", 1024 * _LLAMA_CPP_LANES]
    return ["llama-server", "--model", gguf_of(model), "--alias", model, *lanes, *cache_options(dtype)]


SERVERS = {
    "llama.cpp": _llama_cpp,
    "vllm": lambda model, dtype: ["vllm", "serve", model, "--dtype", dtype, "--gpu-memory-utilization", 0.4],
    "sglang": lambda model, dtype: [
        sys.executable,
        "-m",
        "sglang.launch_server",
        "--model-path",
        model,
        "--dtype",
        dtype,
        "--mem-fraction-static",
        0.4,
    ],
}


@contextmanager
def serving(name, model, dtype):
    """A function from prompts and decoding settings to each text and its number of tokens."""
    import openai

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = {"base_url": f"http://127.0.0.1:{port}/v1", "api_key": "none", "timeout": 3600}

    async def complete(prompts, n_new, decoder):
        unfiltered = {"top_k": 0 if name == "llama.cpp" else -1, "min_p": 0}  # Their defaults differ.
        settings = {"model": model, "max_tokens": n_new, "stop": "\n", "temperature": 0, "top_p": 1, **decoder}
        async with openai.AsyncOpenAI(**address) as client:
            replies = await asyncio.gather(
                *(client.completions.create(prompt=prompt, extra_body=unfiltered, **settings) for prompt in prompts)
            )
        return [(reply.choices[0].text, reply.usage.completion_tokens) for reply in replies]

    command = [*SERVERS[name](model, dtype), "--host", "127.0.0.1", "--port", port]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    asyncio.run(complete(["This warms"], 2, {}))
                    break
                except openai.APIConnectionError, openai.InternalServerError:
                    time.sleep(1)
            else:
                raise SystemExit(f"The server did not start: {command}")
            yield lambda *work: asyncio.run(complete(*work))
        finally:
            server.terminate()
