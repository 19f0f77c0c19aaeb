"""Asks the service about trips, and tells it how long they took."""

import argparse
import http.client
import json
import sys
import time
import urllib.request
import uuid

import numpy as np
from model import CITIES, trips
from sklearn.metrics import r2_score


def post(url, body):
    """Tries again while the service is away."""
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    while True:
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return json.load(response)
        except (OSError, http.client.HTTPException) as error:
            print(f"Waiting for the service: {error}", file=sys.stderr)
            time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--trips", type=int, default=3000)
    parser.add_argument("--per-second", type=float, default=50)
    parser.add_argument("--roadworks", type=float, default=0, help="minutes that every trip loses")
    options = parser.parse_args()
    rng = np.random.default_rng()
    kms, took = trips(rng, options.trips)
    took, predicted = took + options.roadworks, []
    for km, minutes in zip(kms, took, strict=True):
        url = f"{options.url}/trips/{uuid.uuid4()}"
        predicted.append(post(url, {"city": rng.choice(CITIES), "km": km})["minutes"])
        post(f"{url}/arrival", {"minutes": minutes})
        time.sleep(1 / options.per_second)
    print(f"scikit-learn's R² for these {options.trips} trips: {r2_score(took, predicted)}")


if __name__ == "__main__":
    main()
