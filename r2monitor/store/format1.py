"""Reads state of format 1, which was a copy of that release's arrays.

Nothing is written here. The next checkpoint stores the result and the new format's number in one
transaction, so a kill at any point leaves one format or the other, whole.
"""

from typing import Any

import numpy as np

from r2monitor.core.arrays import Table
from r2monitor.core.timebase import NEVER

Tree = dict[str, Any]

_MOMENTS = (
    *("label_mean", "prediction_mean", "residual_mean", "label_squares", "prediction_squares"),
    *("residual_squares", "co_moment", "weight", "pairs", "abs_residual", "abs_label", "weight_squares"),
)


def migrated(old: Tree) -> Tree:
    """Plain values in the shape of `SavedState`, which ignores keys that it does not name."""
    engine = {
        "monitor": _monitor(old["monitor"]),
        "join": {"clock": old["join"]["clock"], "heard_until": old["time"], "format1": old["join"]},
        "tally": old["tally"],
    }
    changed = {"kafka": _kafka, "file": _files}
    sources = [
        (name, kind, location, changed[kind](position) if kind in changed else position)
        for name, kind, location, position in old["sources"]
    ]
    return old | {"engine": engine, "backlog": old["backlog"]["held"], "sources": sources}


def _kafka(old: Tree) -> Tree:
    """An offset had no topic id and no leader epoch. The source learns both as it reads."""
    lanes = {lane: (cluster, None, offset, None) for lane, (cluster, offset) in old["lanes"].items()}
    return old | {"lanes": lanes}


def _files(old: Tree) -> Tree:
    """Its bookmarks had no ids. Sources that took over from each other knew a file by its path and start."""

    def bookmark(saved: list[Any], gone: bool) -> list[Any]:
        path, inode, offset, hashes, finished = saved
        first_record, _, _, end, content = hashes
        memory = {"id": f"{first_record} {path}" + f" {end} {content}" * gone}
        return [memory, path, path, inode, offset, hashes, finished, gone]

    return {
        "followed": [bookmark(one, False) for one in old["places"]],
        "others": [bookmark(one, True) for one in old["lost"]],
        "gaps": old["gaps"],
    }


def _monitor(old: Tree) -> Tree:
    table, known = old["models"]["table"], old["models"]["known"]
    wall_times = {name: np.full(len(table), NEVER) for name in ("first_seen", "late_arrived")}
    for number, model in known:
        wall_times["first_seen"][number] = model["first_seen"]
        wall_times["late_arrived"][number] = model["last_late"] or NEVER
    # Its windows could hold nothing that is newer than the newest pair, so that is where they stand.
    newest, ticking_from = table["newest"], table["pair_arrived"]
    clocks = dict.fromkeys(("newest", "bulk", "reached"), newest) | {
        "oldest": table["oldest"],
        "newest_arrived": ticking_from,
        "bulk_arrived": ticking_from,
        "front": newest[:, None],
    }
    return {
        "models": _columns(table) | wall_times | {"known": known},
        "clocks": clocks,
        "series": _columns(old["series"]["table"]) | {"keys": old["series"]["keys"]},
        "windows": _windows(old["windows"]),
        "watcher": {
            "alarms": _alarms(old["alarms"]),
            "pasts": [(n, _past(model, table[n])) for n, model in known],
        },
    }


def _windows(old: Tree) -> Tree:
    windows: Tree = {"time": {}, "count": {}}
    for name, window in old.items():
        kind, size = name.split("-")
        if kind == "count":
            own = _columns(window["log"])
        else:
            own = dict.fromkeys(("apart_series", "apart_bucket"), np.zeros(0, np.int64))
            own |= {"summaries": _summaries(window["moments"]), "apart": _summaries(np.zeros((0, 11)))}
        windows[kind][size] = window | own | {"size": int(size)}
    return windows


def _alarms(old: Tree) -> Tree:
    """It counted blocks where times are now kept, and knew when only the last 32 ended."""
    history, status, interval = old["history"], old["status"], old["rules"]["interval"]
    age = np.arange(127, -1, -1)
    known = np.minimum(age, 31)
    starts = history["end"][:, 31 - known] - interval[:, None] - (age - known)
    starts[age >= history["blocks"][:, None]] = NEVER

    def after(series: Any, number: Any) -> Any:
        """When the block after this one started."""
        since = history["blocks"][series] - number
        time = np.where(since > 0, starts[series, np.clip(128 - since, 0, 127)], history["end"][series, -1])
        return np.where(number > 0, time, NEVER + 1)

    every, unknown = np.arange(len(status)), np.full(len(status), np.nan)
    new_status = _columns(status) | {
        "spent": after(every, status["spent"]),
        "cleared": after(every, status["cleared"]),
        "estimate": np.column_stack([status["estimate"], unknown]),
        "tolerance": np.column_stack([status["tolerance"], unknown]),
        "detectable": np.column_stack([status["detectable"], np.full(len(status), np.inf)]),
        "slow_blocks": np.zeros(len(status), bool),
        "day_sd": unknown,
        "label_size": unknown,
    }
    episodes = []
    for series, episode in old["episodes"]:
        began = max(after(series, episode["began"]), starts[series][starts[series] > NEVER].min())
        held = {"began": int(began), "tolerance": float(status["tolerance"][series])}
        episodes.append(
            (
                series,
                _episode(episode) | held | {"sd": float(history["variance"][series, -16:].mean() ** 0.5)},
            )
        )
    opened = old["opened"]
    return {
        "opened": {
            "end": opened["end"],
            "start": opened["end"] - interval,
            "moments": _summaries(opened["moments"]),
        },
        "sustain": old["rules"]["sustain"],
        "bias": {
            "history": _columns(history) | {"start": starts},
            "sustained": _columns(old["sustained"]),
            "status": new_status,
            "episodes": episodes,
        },
    }


def _episode(old: Tree) -> Tree:
    start, bias = old["start"], old["total"] / old["count"]
    paging = {"pages": [start] * (old["severity"] - 1), "peak": bias, "paged_size": abs(bias), "settling": 3}
    return (
        old
        | paging
        | {
            "type": "bias",
            "began": start,
            "counted": start,
            "daily": False,
            "tolerance": 0.0,
            "sd": 0.0,
            "day_sd": np.nan,
        }
    )


def _past(old: Tree, times: Table) -> Tree:
    drift = old["last_drift"]
    return old | {
        "drift_starts": [int(times["newest"])] * len(old["drift_inputs"]),
        "last_drift": drift and [*drift, drift[0]],
        "episodes": [(_episode(episode), end) for episode, end in old["past_episodes"]],
    }


def _columns(table: Table) -> Tree:
    return {name: table[name] for name in table.dtype.names or ()}


def _summaries(moments: Table) -> Tree:
    return {"fields": _MOMENTS[: moments.shape[-1]], "values": moments}
