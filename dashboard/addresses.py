"""Whether a caller's address is this machine's own."""

import ipaddress


def is_loopback(address: str) -> bool | None:
    """None for what is no IP address, such as a socket's path."""
    try:
        parsed = ipaddress.ip_address(address.strip())
    except ValueError:
        return None
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback
