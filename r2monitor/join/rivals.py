"""Brings a model's pair together with its baseline's pair for the same id and label, in either order.

Each pair is stored like a matched prediction, but under a key of its id and label together. So the rules
of the join never meet it, and it expires or makes room as those do.
"""

from collections.abc import Mapping

import numpy as np

from r2monitor.config.schema import ModelSettings, baseline_of
from r2monitor.core.arrays import Bools, Ints, Table, first_rows, group_by
from r2monitor.core.batch import Batch, Names
from r2monitor.join import rows as r
from r2monitor.join.accounts import DELETED, Accounts
from r2monitor.join.keys import Keys, by_id, spread
from r2monitor.join.storage.store import Store

Settings = Mapping[str | None, ModelSettings]

_NONE = -2  # no account has this number, nor is it DELETED
_FEWEST_REPEATS, _REPEATED_SHARE = 10, 0.01


def takes_part(model: Names, settings: Settings, has_rival: Bools) -> Bools:
    """Whether each row's model is a baseline, or has one that the row has yet to meet."""
    baselines = {one.baseline for one in settings.values()}
    has_baseline = model.where([bool(baseline_of(name, settings)) for name in model.values])
    return model.where([name in baselines for name in model.values]) | has_baseline & ~has_rival


def meet_rivals(
    pairs: Batch, arrived: int, store: Store, accounts: Accounts, settings: Settings
) -> Batch | None:
    """Takes pairs with a `key`, `tag` and `variant`. Returns the challengers' that now have a `rival`."""
    new = _as_rows(pairs, arrived, accounts)
    stored = store.find(np.sort(new["key"])).rows
    rows = r.concat([stored, new])
    order, ids = by_id(rows["key"], rows["tag"])
    rows, is_new = r.take(rows, order), order >= len(stored)
    account, variant = accounts.of_rows(rows), rows["variant"].view(np.int64)
    numbers = {name: number for number, name in enumerate(accounts.names)}
    baseline = np.array([numbers.get(baseline_of(name, settings) or "", _NONE) for name in accounts.names])
    slot, last = group_by(ids, account, variant)
    firsts = first_rows(slot, len(last))
    other_time = is_new & (rows["time"] != rows["time"][firsts[slot]])
    if _ids_turn_out_to_repeat(accounts, account[is_new], account[other_time], baseline):
        return meet_rivals(pairs, arrived, store, accounts, settings)
    firsts = firsts[account[firsts] != DELETED]
    store.put(r.take(rows, firsts[is_new[firsts]]))
    ours, theirs = firsts, _rival_rows(firsts, ids, account, variant, baseline)
    meet = (theirs >= 0) & (is_new[ours] | is_new[theirs]) & (rows["side"][ours] == 0)
    if not meet.any():
        return None
    own, rivals = r.take(rows, ours[meet]), r.take(rows, theirs[meet])
    own["later"] = np.maximum(rivals["time"] - own["time"], 0)
    met = r.as_pairs(own, Names(account[ours[meet]], accounts.names), np.zeros(len(own), np.int64))
    return met.with_columns(rival=rivals["value"].copy())


def _as_rows(pairs: Batch, arrived: int, accounts: Accounts) -> Table:
    rows, account = r.blank(len(pairs), {}), accounts.of_names(pairs.model)
    key = _mixed(pairs.columns["key"], ~(pairs.label + 0.0).view(np.uint64))  # adding 0 makes -0.0 into 0.0
    rows["key"] = np.where(
        accounts.table["ids_repeat"][account], _mixed(key, pairs.time.view(np.uint64)), key
    )
    rows["tag"], rows["variant"] = pairs.columns["tag"], pairs.columns["variant"]
    rows["value"], rows["label"], rows["time"] = pairs.prediction, pairs.label, pairs.time
    rows["side"] = ~np.isnan(pairs.columns.get("rival", np.nan))  # marks one that has met its own baseline
    rows["weight"] = np.nan if pairs.weight is None else pairs.weight
    rows["model"], rows["status"], rows["arrived"] = accounts.table["code"][account], r.MATCHED, arrived
    accounts.table["last_record"][account] = arrived
    return rows


def _mixed(keys: Keys, more: Keys) -> Keys:
    return spread(keys ^ more, (more ^ more >> np.uint64(32)).astype(np.uint32))


def _ids_turn_out_to_repeat(accounts: Accounts, offered: Ints, repeated: Ints, baseline: Ints) -> bool:
    """In a table of forecasts, the id may name a series. From then on, rivals must have the same time too."""
    table = accounts.table
    accounts.count("compared", offered)
    accounts.count("compared_again", repeated)
    repeats = table["compared_again"] >= np.maximum(_FEWEST_REPEATS, _REPEATED_SHARE * table["compared"])
    family = np.where(baseline == _NONE, np.arange(len(baseline)), baseline)
    repeats = np.isin(family, family[repeats | table["ids_repeat"]])
    repeats[family[repeats]] = True
    found = bool((repeats & ~table["ids_repeat"]).any())
    table["ids_repeat"] = repeats
    return found


def _rival_rows(rows: Ints, ids: Ints, account: Ints, variant: Ints, baseline: Ints) -> Ints:
    """For each of these rows, its baseline's of the same id and variant, or -1.

    A baseline without variants, such as a naive forecast, serves every variant.
    """
    ids, account, variant = ids[rows], account[rows], variant[rows]
    wanted = baseline[account]
    columns = (
        np.tile(ids, 3),
        np.concatenate([account, wanted, wanted]),
        np.concatenate([variant, variant, 0 * variant]),
    )
    group, last = group_by(*columns)
    held, (own, same, plain) = np.full(len(last), -1), group.reshape(3, -1)
    held[own] = rows
    return np.where(held[same] >= 0, held[same], held[plain])
