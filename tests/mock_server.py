"""An OpenAI-compatible server on loopback. Its values come from a real model's plain forward passes."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from helpers import END_OF_TEXT, encode, plain_logits, tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}


def spelled(token, style):
    """As OpenAI spells a part of a character, or as vLLM and SGLang do."""
    raw = bytes(map(_BYTES.get, tokenizer().convert_ids_to_tokens(token)))
    text = raw.decode(errors="replace")
    return "bytes:" + "".join(f"\\x{byte:02x}" for byte in raw) if "\ufffd" in text and style == "openai" else text


class Mock:
    """`faults` are played, one a call, before real replies. Each is a function of the handler, or None for none."""

    def __init__(self, network, owner):
        self.network, self.owner = network, owner
        self.calls, self.times, self.keys, self.faults, self.billed = [], [], set(), [], 0
        self.model_id, self.start, self.delay = "tiny-001", [], 0
        self.echoes = self.gives_logprobs = self.gives_usage = True
        self.says = None  # from the prompt to the reply's text, in place of the model's own
        self.n_open = self.most_open = 0
        self.lock = threading.Lock()

    def reply(self, body):
        is_chat = "messages" in body
        prompt = "\n".join(turn["content"] for turn in body["messages"]) if is_chat else body["prompt"]
        ids, limit = self.start + encode(prompt), body.get("max_tokens", body.get("max_completion_tokens"))
        new, text, ending = self._written(ids, prompt, limit, body.get("stop", []))
        is_echoed = body.get("echo") and self.echoes
        choice = {"message": {"content": text}} if is_chat else {"text": prompt * bool(is_echoed) + text}
        if body.get("logprobs") and self.gives_logprobs:
            listed = self._listed(ids + new, 0 if is_echoed else len(ids), body.get("top_logprobs", body["logprobs"]))
            choice["logprobs"] = _as_chat(listed) if is_chat else _as_completion(listed)
        self.billed += len(ids) + len(new)
        usage = {"usage": {"prompt_tokens": len(ids), "completion_tokens": len(new)}} if self.gives_usage else {}
        return {"model": self.model_id, "choices": [choice | {"finish_reason": ending}], **usage}

    def _written(self, ids, prompt, limit, stops):
        script, new = self.says and encode(self.says(prompt)), []
        while len(new) < limit:
            if self.says and len(new) == len(script):
                return new, tokenizer().decode(new), "stop"
            new.append(script[len(new)] if self.says else int(plain_logits(self.network, ids + new)[-1].argmax()))
            text = tokenizer().decode(new)
            if found := [text.index(stop) for stop in stops if stop in text]:
                return new, text[: min(found)], "stop"
        return new, tokenizer().decode(new), "length"

    @torch.no_grad()
    def _listed(self, ids, first, k):
        """(Spelling, log-probability, the top k and the token itself)"""
        read = len(ids) - max(first, 1) + 1
        logprobs = self.network(torch.tensor([ids]), logits_to_keep=read).logits[0].log_softmax(-1)
        listed = [(spelled(ids[0], self.owner), None, None)] * (first == 0)
        for row, token in zip(logprobs, ids[max(first, 1) :], strict=False):
            top = [(spelled(other, self.owner), float(row[other])) for other in row.topk(k).indices.tolist()]
            listed.append((spelled(token, self.owner), float(row[token]), top))
        return listed


def _as_completion(listed):
    return {
        "tokens": [token for token, _, _ in listed],
        "token_logprobs": [logprob for _, logprob, _ in listed],
        "top_logprobs": [top and dict([*top, (token, logprob)]) for token, logprob, top in listed],
        "text_offset": [-1] * len(listed),
    }


def _as_chat(listed):
    def entry(token, logprob):
        return {"token": token, "logprob": logprob}

    return {"content": [entry(*own) | {"top_logprobs": [entry(*one) for one in top]} for *own, top in listed]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"data": [{"id": "tiny", "owned_by": self.server.mock.owner}]})

    def do_POST(self):
        mock, body = self.server.mock, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with mock.lock:
            mock.calls.append(body)
            mock.times.append(time.monotonic())
            mock.keys.add(self.headers["Authorization"].removeprefix("Bearer "))
            fault = mock.faults.pop(0) if mock.faults else None
            mock.n_open += 1
            mock.most_open = max(mock.most_open, mock.n_open)
        time.sleep(mock.delay)
        with mock.lock:
            reply = None if fault else mock.reply(body)
            mock.n_open -= 1
        with suppress(ConnectionError):
            fault(self) if fault else self.send(200, reply)

    def send(self, status, body, length=None, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": length or len(content),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def failing(status, message="no", code=None, **headers):
    return lambda handler: handler.send(status, {"error": {"message": message, "code": code}}, **headers)


@contextmanager
def mock_server(network, owner="vllm", adds_start=False):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.mock = mock = Mock(network, owner)
        mock.url, mock.start = f"http://127.0.0.1:{server.server_port}/v1", [END_OF_TEXT] * adds_start
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield mock
        finally:
            server.shutdown()
