"""Made-up results, for the tests of reports and of publishing."""

from experiments.store import COMMITTED

_REAL = next(iter(COMMITTED.environments().values()))


def add(store, series, losses, seconds=None, *, commit="c1", cores=2, splits=range(2), **fields):
    """`losses` are by set. Split 0 takes 100 s and the others `seconds`, if that is given."""
    run = f"{commit} on {cores} cores"
    store.add_environment(_REAL | {"id": run, "commit": commit, "cores": cores})
    records = store.read(series)
    for name, loss in losses.items():
        for split in splits:
            record = {"dataset": name, "split": split, "environment": run, "loss": loss, **fields}
            if seconds:
                wall = seconds if split else 100
                record |= {"wall_seconds": wall, "cpu_seconds": 7, "first": split == 0}
            records[name, split] = record
    store.write(series, records)
