"""Gathers the routes of a package's modules."""

from importlib import import_module
from pkgutil import iter_modules

from starlette.routing import Route


def routes_in(package: str) -> list[Route]:
    """Fixed paths come first, so that /messages/{id} cannot shadow /messages/cancel."""
    modules = [
        import_module(f"{package}.{each.name}") for each in iter_modules(import_module(package).__path__)
    ]
    routes: list[Route] = [route for module in modules for route in getattr(module, "routes", ())]
    return sorted(routes, key=lambda route: route.path.count("{"))
