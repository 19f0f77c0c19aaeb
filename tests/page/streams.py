"""Made-up predictions with a known fault."""

import numpy as np

from tests.support.offline import START

FAULTS = {
    "none": lambda signal, noise: (signal + noise, signal),
    "bias": lambda signal, noise: (signal + noise, signal + 6),
    "scale": lambda signal, noise: (signal + noise, 1.6 * signal),
    "noise": lambda signal, noise: (signal + 3 * noise, signal),
    "under": lambda signal, noise: (signal + noise, signal - 6),
    "times 1.5": lambda signal, noise: (signal + noise, 1.5 * (50 + signal) - 50),
    "times 60": lambda signal, noise: (signal + noise, 60 * (50 + signal) - 50),
    "shuffled": lambda signal, noise: (signal + noise, signal[::-1]),
    "jittery": lambda signal, noise: (signal + noise, signal + 4 * noise[::-1]),
    "stuck": lambda signal, noise: (signal + noise, 0 * signal),
    "narrow": lambda signal, noise: (signal / 3 + noise, signal / 3),
}


def stream(fault="none", minutes=60, faulty=(20, 0), per_minute=120, seed=0, end=START, **fields):
    """Pairs up to `end`. `faulty` says between how many minutes before it the fault lasts."""
    random, count = np.random.default_rng(seed), minutes * per_minute
    signal, noise = random.normal(0, 10, count), random.normal(0, 2, count)
    ago = np.linspace(minutes, 0, count, endpoint=False)
    broken = (ago <= faulty[0]) & (ago > faulty[1])
    label, prediction = 50 + np.where(broken, FAULTS[fault](signal, noise), FAULTS["none"](signal, noise))
    return [
        {"time": end - 60 * minute, "label": y, "prediction": f, **fields}
        for minute, y, f in zip(ago.tolist(), label.tolist(), prediction.tolist(), strict=True)
    ]


def in_time_order(*streams):
    return sorted((one for records in streams for one in records), key=lambda one: one["time"])


def shops(fault, count=8, per_minute=30, **options):
    """Only shop 3 has the fault. The higher a shop's number, the larger its labels and errors."""
    streams = [
        stream(fault if n == 3 else "none", per_minute=per_minute, seed=n, shop=f"s{n}", **options)
        for n in range(count)
    ]
    for n, records in enumerate(streams):
        for one in records:
            one |= {name: one[name] * (0.97 + n / 100) for name in ("label", "prediction")}
    return in_time_order(*streams)
