"""A stand-in for your trained model, and for the world that it predicts."""

import numpy as np
from sklearn.linear_model import LinearRegression

CITIES = ["Oslo", "Bergen", "Tromsø"]


def trips(rng, count):
    """Their lengths in kilometres, and the minutes that they take."""
    km = rng.uniform(1, 20, count)
    return km, 4 + 1.8 * km + rng.normal(0, 3, count)


def train():
    km, minutes = trips(np.random.default_rng(0), 5000)
    return LinearRegression().fit(km.reshape(-1, 1), minutes)
