from support.depot import depot

__all__ = ["depot"]
