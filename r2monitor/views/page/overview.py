"""What a daemon says first, on its page and in /v1/status."""

from r2monitor.engine.findings import Level, present_findings
from r2monitor.join.rows import LABEL
from r2monitor.views.daemon import DaemonView
from r2monitor.views.formats import Calendar, counted
from r2monitor.views.page.models import models_of, worst_first
from r2monitor.views.statements import daemon_statements, statements


class Overview:
    def __init__(self, view: DaemonView) -> None:
        self.calendar = Calendar(now=view.now)
        models = models_of(view.snapshot)
        for model in models:
            found = present_findings(model.view, view.now)
            model.findings = statements(model.view, found, self.calendar, view.snapshot.rank_of)
        self.models = worst_first(models)
        self.troubled = [model for model in self.models if model.state.level >= Level.WARNING]
        self.findings = list(daemon_statements(view))
        self.has_pairs = any(model.view.pairs for model in models)
        # Predictions, and labels. These are shown until there is a pair.
        labels = sum(counts.waiting[LABEL] for counts in view.snapshot.join.values())
        self.waiting = sum(model.view.predictions.total for model in models), labels
        levels = [one.level for one in (*self.findings, *(model.state for model in models))]
        self.level = max([*levels, Level.OK if self.has_pairs else Level.NOTICE])

    @property
    def title(self) -> str:
        troubled, models = self.troubled, counted(len(self.models), "model")
        untested = sum(model.state.level == Level.NOTICE for model in self.models)
        if troubled and len(self.models) == 1:
            return f"{troubled[0].state.title}: {troubled[0].name}"
        if troubled:
            return f"{len(troubled):,} of {models} need{'s' * (len(troubled) == 1)} attention"
        if self.findings:
            return self.findings[0].title
        if not self.has_pairs:
            return "Waiting for the first pair"
        if untested == len(self.models):
            return "Cannot tell yet"
        return "No problems found" + f", but cannot tell yet for {untested:,} of {models}" * (untested > 0)
