"""The command `cache`."""

from pathlib import Path

from tissuebench.harness.cli.options import Subparsers, add_command


def add_commands(subparsers: Subparsers) -> None:
    """Add this module's command to `subparsers`."""
    parser = add_command(subparsers, "cache", _manage_cache, "show the feature cache's location and size, or clear it")
    parser.add_argument("--clear", action="store_true", help="delete the cached features; no stored result needs them")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="the directory that runs were given as --cache")


def _manage_cache(clear: bool = False, cache: Path | None = None) -> None:
    from tissuebench.harness.storage import feature_cache

    directory = feature_cache.get_cache_directory(cache)
    size_limit = feature_cache.get_size_limit()
    if clear:
        feature_cache.evict_features(directory, size_limit=0)
    sizes = [status.st_size for status in feature_cache.list_features(directory).values()]
    print(f"{directory}: {len(sizes):,} features, {sum(sizes) / 2**30:.2f} GB of at most {size_limit / 2**30:g} GB")
