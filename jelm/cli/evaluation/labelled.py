"""Rows whose true values are known, for fitting or for scoring."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.cli.output.messages import Refusal, log, note
from jelm.tables import counted, quoted


@dataclass(frozen=True)
class LabelledRows:
    """Every part is indexed by the rows' numbers in the file, and named as it is there."""

    inputs: pd.DataFrame
    target: pd.Series
    weight: pd.Series | None = None
    group: pd.Series | None = None
    time: pd.Series | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, positions: NDArray[np.intp]) -> "LabelledRows":
        optional = (self.weight, self.group, self.time)
        return LabelledRows(
            self.inputs.iloc[positions],
            self.target.iloc[positions],
            *(None if part is None else part.iloc[positions] for part in optional),
        )

    @property
    def sample_weight(self) -> NDArray[np.float64] | None:
        """The weights with a mean of 1, so that their unit does not move a linear model's ridge."""
        if self.weight is None:
            return None
        shares = self.weight.to_numpy(np.float64) / self.weight.max()  # their sum may overflow
        return np.asarray(shares / shares.mean())


def usable_rows(
    rows: LabelledRows, na_is_label: bool, na_advice: str = ""
) -> tuple[LabelledRows, int]:
    """The rows that have a target and a weight above 0, and how many had no target."""
    target = rows.target
    # R writes NA for a missing label. As an input it is one more category, which does no harm.
    written_na = target.isin(() if na_is_label or target.dtype != "category" else ["NA"])
    absent = target.isna() | written_na
    if absent.any():
        log.warning(
            f"left out {counted(int(absent.sum()), 'row')} without a value of "
            f"{quoted(target.name)}, the first being row {absent.idxmax()}"
            + (na_advice if written_na.any() else "")
        )
        rows = rows.take(np.flatnonzero(~absent))
    if rows.weight is not None and len(rows):
        rows = rows.take(np.flatnonzero(_has_weight(rows.weight)))
    return rows, int(absent.sum())


def _has_weight(weight: pd.Series) -> pd.Series:
    name = quoted(weight.name)
    for fault, faulty in {"blank": weight.isna(), "negative": weight < 0}.items():
        if faulty.any():
            raise Refusal(
                f"--weight {name} is {fault} in {counted(int(faulty.sum()), 'row')}, the first "
                f"being row {faulty.idxmax()}. Give each a weight of 0 or more, or pass "
                f"--skip-row {faulty.idxmax()}"
            )
    zero = weight == 0
    if zero.all():
        raise Refusal(f"--weight {name} is 0 in every row")
    if zero.any():
        count = counted(int(zero.sum()), "row")
        note(f"left out {count} of weight 0, the first being row {zero.idxmax()}")
    return ~zero
