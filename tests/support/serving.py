"""ASGI applications on real uvicorn servers."""

import contextlib
import socket
import threading

import httpx2
import pytest
import uvicorn

from support.waiting import wait_until


@contextlib.contextmanager
def served(app, **config):
    """A client of `app`, which runs on a free loopback port."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, **config))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            with httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=30) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve(shop):
    """Depends on `shop`, so that servers stop before its files close."""
    with contextlib.ExitStack() as servers:
        yield lambda app, **config: servers.enter_context(served(app, **config))
