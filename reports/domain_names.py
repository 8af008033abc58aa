"""The names that a user gives to the domains of a result."""

from collections.abc import Mapping

DomainNames = Mapping[int, str]  # by domain index; a domain without a name is absent


def format_domain_name(domain: int, names: DomainNames, default: str = "") -> str:
    """Return a domain's display name: "3: Cortex" if it has a name, and otherwise `default` or its number."""
    return f"{domain}: {names[domain]}" if domain in names else default or str(domain)
