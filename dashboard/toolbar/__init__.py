"""The development toolbar: one core, with an ASGI and a WSGI shell."""
