from support.shop import shop, untraced_shop

__all__ = ["shop", "untraced_shop"]
