"""The development toolbar, with an ASGI and a WSGI shell."""
