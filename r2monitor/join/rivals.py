"""Brings a model's pair together with its baseline's pair for the same id and label, in either order."""

from collections.abc import Mapping

import numpy as np

from r2monitor.config.schema import ModelSettings, baseline_of
from r2monitor.core.arrays import Bools, Ints, first_rows, group_by, ranges
from r2monitor.core.batch import Batch, Names
from r2monitor.join import rows as r
from r2monitor.join.accounts import DELETED, Accounts
from r2monitor.join.keys import by_id, spread
from r2monitor.join.storage.store import Store

_NONE = -2  # no account has this number, nor is it DELETED


def takes_part(model: Names, settings: Mapping[str | None, ModelSettings], has_rival: Bools) -> Bools:
    """Whether each row's model is a baseline, or has one that the row has yet to meet."""
    baselines = {one.baseline for one in settings.values()}
    has_baseline = model.where([bool(baseline_of(name, settings)) for name in model.values])
    return model.where([name in baselines for name in model.values]) | has_baseline & ~has_rival


def meet_rivals(
    pairs: Batch, arrived: int, store: Store, accounts: Accounts, settings: Mapping[str | None, ModelSettings]
) -> Batch | None:
    """Takes pairs with a `key`, `tag` and `variant`. Returns the challengers' that now have a `rival`.

    Each pair is stored like a matched prediction, but under a key of its id and label together. So the
    rules of the join never meet it, and it expires or makes room as those do.
    """
    new, account = r.blank(len(pairs), {}), accounts.of_names(pairs.model)
    label = (pairs.label + 0.0).view(np.uint64)  # adding 0 makes -0.0 equal to 0.0
    new["key"] = spread(pairs.columns["key"] ^ ~label, (label >> np.uint64(32)).astype(np.uint32))
    new["tag"], new["variant"], new["model"] = (
        pairs.columns["tag"],
        pairs.columns["variant"],
        accounts.table["code"][account],
    )
    new["value"], new["label"], new["time"] = pairs.prediction, pairs.label, pairs.time
    new["side"] = ~np.isnan(pairs.columns.get("rival", np.nan))  # marks one that has met its own baseline
    new["weight"] = np.nan if pairs.weight is None else pairs.weight
    new["arrived"], new["status"], accounts.table["last_record"][account] = arrived, r.MATCHED, arrived
    stored = store.find(np.sort(new["key"])).rows
    rows = r.concat([stored, new])
    order, ids = by_id(rows["key"], rows["tag"])
    rows, is_new = r.take(rows, order), order >= len(stored)
    account = accounts.of_rows(rows)
    slot, last = group_by(ids, account, rows["variant"].view(np.int64))
    firsts = first_rows(slot, len(last))  # sorted by id and account
    firsts = firsts[account[firsts] != DELETED]
    store.put(r.take(rows, firsts[is_new[firsts]]))
    numbers = {name: number for number, name in enumerate(accounts.names)}
    baseline = np.array([numbers.get(baseline_of(name, settings) or "", _NONE) for name in accounts.names])
    ours, theirs = _with_baselines(firsts, ids, account, baseline)
    variant = rows["variant"]
    # A baseline without variants, such as a naive forecast, serves every variant.
    meet = (is_new[ours] | is_new[theirs]) & ((variant[ours] == variant[theirs]) | (variant[theirs] == 0))
    meet &= rows["side"][ours] == 0
    if not meet.any():
        return None
    own, rivals = r.take(rows, ours[meet]), r.take(rows, theirs[meet])
    own["later"] = np.maximum(rivals["time"] - own["time"], 0)
    met = r.as_pairs(own, Names(account[ours[meet]], accounts.names), np.zeros(len(own), np.int64))
    return met.with_columns(rival=rivals["value"].copy())


def _with_baselines(rows: Ints, ids: Ints, account: Ints, baseline: Ints) -> tuple[Ints, Ints]:
    """Each of these rows with each row of its id that is its baseline's."""
    width = len(baseline) - _NONE
    owners, wanted = (ids[rows] * width + one - _NONE for one in (account[rows], baseline[account[rows]]))
    ours, theirs = ranges(owners.searchsorted(wanted), owners.searchsorted(wanted, "right"))
    return rows[ours], rows[theirs]
