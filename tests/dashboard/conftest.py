from support.serving import serve
from support.shop import shop, untraced_shop

__all__ = ["serve", "shop", "untraced_shop"]
