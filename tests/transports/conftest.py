from support.partner import partner

__all__ = ["partner"]
