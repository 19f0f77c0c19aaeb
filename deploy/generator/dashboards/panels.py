"""The three kinds of panel in use: a number, a chart and a table."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import ThresholdsConfig
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    MatcherConfig,
    Threshold,
    ThresholdsMode,
    ValueMap,
    ValueMappingResult,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.generator.dashboards.board import DATASOURCE

Panel = TypeVar("Panel", stat.Panel, table.Panel, timeseries.Panel)
States = Mapping[int, tuple[str, str]]  # a word and a colour for each value

PLAIN = "none"  # for R² and the label's units: Grafana's default would write 1,500 as 1.5 K


class State(NamedTuple):
    word: str
    colour: str
    query: str  # returns the rows that are in this state


def override(panel: Panel, field: str, settings: Mapping[str, Mapping[str, object]]) -> Panel:
    """Only settings whose values are objects: Grafana's published schema refuses the others."""
    matcher = MatcherConfig(id_val="byNames", options={"mode": "include", "names": [field]})
    return panel.with_override(matcher, [DynamicConfigValue(*setting) for setting in settings.items()])


def _described(panel: Panel, title: str, description: str, width: int, height: int) -> Panel:
    return panel.title(title).description(description).datasource(DATASOURCE).span(width).height(height)


def _query(index: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[index]).datasource(DATASOURCE).expr(query)


def _words(states: States | Mapping[str, tuple[str, str]]) -> ValueMap:
    return ValueMap({str(value): ValueMappingResult(*state) for value, state in states.items()})


def number(
    title: str,
    description: str,
    query: str,
    unit: str = PLAIN,
    states: States | None = None,
    bad_from: float | None = None,
) -> stat.Panel:
    """The value now. An undefined score shows as a dash, never as its last value."""
    steps = [Threshold(None, "text"), *([] if bad_from is None else [Threshold(bad_from, "red")])]
    return (
        _described(stat.Panel(), title, description, width=4, height=4)
        .unit(unit)
        .with_target(_query(0, query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(kinds.BigValueColorMode.VALUE)
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .thresholds(ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
        .mappings([_words(states)] if states else [])
        .no_value("–")
    )


def chart(title: str, description: str, lines: Mapping[str, str], unit: str = PLAIN) -> timeseries.Panel:
    """`lines` has a query for each legend."""
    panel = (
        _described(timeseries.Panel(), title, description, width=8, height=7)
        .unit(unit)
        .legend(common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
    )
    for index, (legend, query) in enumerate(lines.items()):
        panel.with_target(_query(index, query).range().legend_format(legend))
    return panel


def listing(
    title: str, description: str, by: str, states: Sequence[State], columns: Mapping[str, str], height: int
) -> table.Panel:
    """A row for each value of the labels `by`, in the first state that holds. The worst come first."""
    ranked = {f"{rank:02} {state.word}": state for rank, state in enumerate(states)}  # the rank makes it sort
    state_query = f"\nor on ({by}) ".join(
        f'label_replace({state.query}, "State", "{name}", "", "")' for name, state in ranked.items()
    )
    values = {f"Value #{letter}": name for letter, name in zip(ascii_uppercase[1:], columns, strict=False)}
    order = ["State", "Rank", "R²"] if "Rank" in columns else ["State"]  # R² cannot rank models
    layout = {
        "excludeByName": {"Time": True, "Value #A": True},
        "indexByName": {name: index for index, name in enumerate(["State", *by.split(", "), *values])},
        "renameByName": values,
    }
    # It has no unit: with any, Grafana reads names as numbers, and shows 02134 as 2134.
    panel = (
        _described(table.Panel(), title, description, width=24, height=height)
        .with_transformation(DataTransformerConfig("merge", options={}))
        .with_transformation(DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(name).desc(False) for name in order])
        .mappings([_words({name: (state.word, state.colour) for name, state in ranked.items()})])
    )
    for index, query in enumerate([state_query, *columns.values()]):
        panel.with_target(_query(index, query).instant().format(PromQueryFormat.TABLE))
    return override(panel, "State", {"custom.cellOptions": {"type": "color-background", "mode": "basic"}})
