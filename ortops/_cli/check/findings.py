"""What the trials of a region add up to."""

from __future__ import annotations

import dataclasses

from ortops._cli.check.regions import Region
from ortops._cli.check.trials import Trial

_HARDLY_INSIDE = 0.1


@dataclasses.dataclass
class Finding:
    region: Region
    trials: list[Trial] = dataclasses.field(default_factory=list)
    unseen: str = ""  # why there is no trial
    on_main_inputs: Trial | None = None  # with the values behind the outputs that are compared
    inside: float | None = None  # the best share that the model's own values gave

    def add(self, outcome: list[Trial] | str, main_inputs: bool) -> None:
        if isinstance(outcome, str):
            self.unseen = self.unseen or " ".join(outcome.split())
            return
        self.trials += outcome
        if main_inputs:
            self.on_main_inputs = outcome[0]
        if outcome[0].inside is not None:
            self.inside = max(self.inside or 0, outcome[0].inside)

    @property
    def agrees(self) -> bool:
        return all(trial.comparison.agrees for trial in self.trials)

    @property
    def is_identical(self) -> bool:
        return all(trial.comparison.is_identical for trial in self.trials)

    def doubt(self) -> str:
        """Why the trials could have missed a wrong rewrite, if they could."""
        if not self.trials:
            return f"was not seen, because {self.unseen}"
        gaps = {
            "read mostly outside the image": all(
                trial.inside is not None and trial.inside < _HARDLY_INSIDE for trial in self.trials
            ),
            "gave only empty or constant results": all(trial.is_flat for trial in self.trials),
            "never read the padding": all(trial.misses_padding for trial in self.trials),
            "read mostly at ties": all(2 * trial.comparison.jumps > trial.comparison.size for trial in self.trials),
        }
        return next(
            (f"{gap}; pass other --inputs" for gap, found in gaps.items() if found and self.region.operators), ""
        )

    def summary(self) -> str:
        """Tells of a trial that failed, or else of the first that found a difference."""
        failed = (trial for trial in self.trials if not trial.comparison.agrees)
        differing = (trial for trial in self.trials if not trial.comparison.is_identical)
        trial = next(failed, None) or next(differing, self.trials[0])
        occasion = "" if trial is self.on_main_inputs or trial.comparison.is_identical else "on further values, "
        return f"{occasion}{trial.comparison}"
