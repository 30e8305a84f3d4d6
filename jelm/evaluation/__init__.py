"""How a model is judged: splits of labelled rows, scores, yardsticks and suspect columns."""

import enum
import logging
from typing import Any

Report = dict[str, Any]  # what --json prints

TaskName = enum.StrEnum("TaskName", "REGRESSION CLASSIFICATION")
POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}  # of the losses that have a log link

log = logging.getLogger("jelm.warnings")
note = logging.getLogger("jelm.notes").warning
