"""An OpenAI-compatible server that answers at once, or fails, for measuring what stands in front of it."""

import json
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def upstream(failing: float) -> Iterator[int]:
    """Repeats the last message, but fails this share of requests in one of four ways. Gives its port."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            said = str(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"])
            chunks = [
                {"choices": [{"delta": {"content": said[:60]}}]},
                {"choices": [{"delta": {}, "finish_reason": "stop"}]},
            ]
            fault = random.choice([429, 500, "cut", "hang up"]) if random.random() < failing else None
            if fault == "hang up":
                self.close_connection = True
                return
            events = [json.dumps(chunks[0])] if fault else [*map(json.dumps, chunks), "[DONE]"]
            body = "".join(f"data: {event}\n\n" for event in events)
            status = fault if isinstance(fault, int) else 200
            head = f"HTTP/1.1 {status} X\r\nContent-Type: text/event-stream\r\nContent-Length: {len(body)}\r\n\r\n"
            self.wfile.write((head + body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def tier(port: int) -> str:
    return f'[[tier]]\nname = "above"\napi = "openai"\nmodel = "m"\nurl = "http://127.0.0.1:{port}"\nretries = 1\n'
