"""Says how a model compares with the alternatives to it: its baseline, and its segments' own means."""

import math

from r2monitor.config.values import WHOLE
from r2monitor.engine.snapshot import ModelView, Skill, Snapshot
from r2monitor.views.formats import counted, number, score

_MUCH_LOWER = 2  # times the loss, 1 - R²
_WORTH_SAYING = 0.1  # of R²


NO_SKILL = dict.fromkeys(("baseline", "skill", "skill_lower", "skill_upper", "skill_pairs"))


def skill_scores(skill: Skill) -> dict[str, float]:
    """By the names that they have in /metrics and in JSON."""
    return {
        "skill": skill.skill,
        "skill_lower": skill.lower,
        "skill_upper": skill.upper,
        "skill_pairs": skill.pairs,
    }


def verdict(model: ModelView) -> str | None:
    if not (skill := model.verdict):
        return None
    if not skill.pairs:
        return f"Against {skill.baseline}: cannot tell yet. They share no label, by its id or on one row."
    loss = "pinball loss" if model.settings.quantile else "squared error"
    labels = counted(skill.pairs, "shared label") + f" in the last {skill.window}" * (skill.window != WHOLE)
    if skill.lower > 0:
        return f"{model.name} is better than {skill.baseline}: {_less(skill, loss)}, on {labels}."
    if skill.upper < 0:
        return f"{model.name} is worse than {skill.baseline}: {_more(skill, loss)}, on {labels}."
    if math.isnan(skill.skill):
        return f"{skill.baseline} made no error on {labels}, so there is no skill to measure."
    if skill.lower == skill.upper == 0:
        return f"{model.name} has the same {loss} as {skill.baseline}, on {labels}."
    if math.isnan(skill.lower):
        return f"Against {skill.baseline}: cannot tell yet, on {labels}. That takes labels from more moments."
    if skill.lower < -1:
        so_far = f"So far it has {number(1 - skill.skill)} times the {loss}, on {labels}"
        return f"Against {skill.baseline}: cannot tell yet. {so_far}, but that varies too much with time."
    change = f"from {_points(skill.upper)}% less to {_points(-skill.lower)}% more"
    return f"Against {skill.baseline}: cannot tell yet. Its {loss} is {change}, on {labels}."


def _points(share: float) -> str:
    return (
        f"{100 * share:.0f}"
        if 0.03 <= share <= 0.99
        else f"{100 * share:.1f}"
        if share < 1
        else f"{100 * share:,.0f}"
    )


def _less(skill: Skill, loss: str) -> str:
    return f"{_points(skill.skill)}% less {loss} ({_points(skill.lower)} to {_points(skill.upper)}%)"


def _more(skill: Skill, loss: str) -> str:
    if skill.skill < -1:
        ratio, least, most = (number(1 - one) for one in (skill.skill, skill.upper, skill.lower))
        return f"{ratio} times the {loss} ({least} to {most})"
    return f"{_points(-skill.skill)}% more {loss} ({_points(-skill.upper)} to {_points(-skill.lower)}%)"


def is_much_lower(within: float, pooled: float) -> bool:
    return pooled - within >= _WORTH_SAYING and 1 - within >= _MUCH_LOWER * (1 - pooled)


def within_segments(snapshot: Snapshot, model: str, window: str, r2: float) -> str | None:
    """Where the pooled R² owes much to the differences between segments."""
    own = [
        one for one in snapshot.within if one.model == model and one.window == window and one.r2_within < r2
    ]
    lowest = min(own, key=lambda one: one.r2_within, default=None)
    if not (lowest and is_much_lower(lowest.r2_within, r2)):
        return None
    name = lowest.dimension
    return (
        f"Within each {name}, R² is {score(lowest.r2_within)}, against {score(r2)} pooled. The pooled score "
        f"also gives credit for how one {name} differs from another, which their averages would earn too."
    )
