"""The settings of one series' alarms, as a table row. NaN marks one that is not set."""

import numpy as np

from r2monitor.core.arrays import blank_row

RULES = blank_row(
    model=0,
    segment=False,
    tolerance=np.nan,  # in the label's units
    tolerance_share=np.nan,  # of the mean absolute label
    block_pairs=1,
    interval=1,
    sustain=1,
    silence=1,  # the shortest gap between pairs that ends an episode
    learns_silence=False,  # whether the series' own cadence may lengthen that
    quantile=np.nan,
    min_r2=np.nan,
    max_mae=np.nan,
    max_wape=np.nan,
)
