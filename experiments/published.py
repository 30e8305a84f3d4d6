"""Tables 5.2 to 5.4 of Qi Yu's dissertation (Aalto University, 2013), as printed."""

from pathlib import Path

import pandas as pd

# Indexed by method and data set. `mean` and `std` are of the test MSE, or of accuracy in percent.
PUBLISHED = pd.read_csv(Path(__file__).with_name("published.csv"), index_col=["method", "dataset"])
