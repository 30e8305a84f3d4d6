"""The largest problem that an estimator takes. Each is checked before anything is allocated."""

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CLASSES = 1_000  # and the most targets


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"there are {count:,} {what}, and the limit is {limit:,}")
