"""Checking one run of a program, for one chip."""

import contextlib
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator

import torch

from .. import _bridge, _device
from .._caller import users_own
from . import chips, sizing
from .drift.advice import advise
from .drift.measurement import Measurement
from .drift.rerun import Lane, rerunning
from .drift.tape import Result, Tape
from .findings import MEND, NOWHERE, finding, precedence
from .observe.hooks import Hooks
from .observe.observer import Observer
from .observe.timeline import BACKWARD_PASS, OPTIMIZER_STEP, Steps
from .report import wording
from .report.redaction import Secrets
from .report.verdict import NO_DRIFT
from .schema import ChipReport, Drift, Ending, Finding, Sizing
from .settings import Settings

# The lanes of a rerun hold about this many times what the step did.
_RERUN_MEMORY = 6
_SECONDS_BETWEEN_REPORTS = 1

_NEVER_CHECKED = [
    "Running time and price.",
    "Faults in the vendor's compiler, its fusion, and the last bits of exp, log and the like.",
    "Custom kernels, and any code that this run did not reach.",
]


class EnoughSteps(SystemExit):
    """Ends the program quietly, through any `except Exception`."""


class Session:
    def __init__(
        self, settings: Settings, publish: Callable[[ChipReport], None] | None = None
    ) -> None:
        """`publish` gets a report now and then, in case the process dies."""
        self.ending: Ending | None = None
        self._settings, self._chip, self._publish = settings, chips.named(settings.chip), publish
        self._observer = Observer(self._chip, settings, self._publish_now)
        self._published_at = 0.0
        self._drift: Drift | None = None
        self._findings: list[Finding] = []  # that no operator made
        self._gaps = ["Drift: the run ended before it was measured."]
        self._incomplete = [NO_DRIFT]
        self._secrets = Secrets()
        # A spawned worker's own command is multiprocessing's code, with nothing of the user's.
        is_spawned = "--multiprocessing-fork" in sys.orig_argv
        self._secrets.learn(sys.argv if is_spawned else sys.orig_argv[1:], os.environ)
        self._measures_drift = settings.has_real_numbers and settings.purpose == "emulation"
        if not self._measures_drift:
            self._observer.taping.disable()
            self._gaps = ["Drift, NaN, float64 and bad indices, which need real numbers."]
            self._incomplete = [
                "only shapes were checked"
                if settings.shapes_only
                else f"only one rank of {settings.ranks:,} was run"
            ]

    @property
    def operators(self) -> int:
        return self._observer.operators

    def without_secrets(self, text: str) -> str:
        """The program may have loaded more since it started, as from a .env file."""
        self._secrets.learn(sys.argv, os.environ)
        return self._secrets.hide_all(text)

    def _first_line(self, error: BaseException) -> str:
        """Secrets go first, since a piece of one would not be recognised."""
        return self.without_secrets(str(error)).strip().partition("\n")[0][:300]

    def _publish_now(self) -> None:
        if self._publish:
            self._publish(self.report())
            self._published_at = time.monotonic()

    def _on_step(self, is_enough: bool) -> None:
        if time.monotonic() > self._published_at + _SECONDS_BETWEEN_REPORTS:
            self._publish_now()
        if is_enough:
            self.ending = self.ending or "steps"
            raise EnoughSteps

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The program runs inside this."""
        shapes_only = self._settings.shapes_only
        hooks = Hooks(self._observer, self._settings.steps, self._on_step)
        with contextlib.ExitStack() as stack:
            stack.enter_context(hooks.installed(shapes_only))
            stack.enter_context(self._observer.collectives.installed())
            stack.callback(_bridge.set_observer, None, _bridge.NO_CHIP)
            if self._settings.purpose in ("reference", "second seed"):
                # An emulation takes other paths, which draw other random numbers.
                _bridge.set_observer(None, chips.without_rules().index)
            if self._settings.purpose != "emulation":
                yield
                return
            stack.enter_context(self._observer.batches.installed())
            # So that a bad index is raised at its own line.
            stack.enter_context(_device.eager_mode("debug"))
            if shapes_only:
                _bridge.set_shapes_only(True)
                stack.callback(_bridge.set_shapes_only, False)
            _bridge.set_observer(self._observer, self._chip.index)
            yield

    def returned(self, value: object) -> None:
        self._observer.taping.returned(value)

    def raised(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.ending = self.ending or "interrupted"
            return
        self.ending = "crashed"
        frames = traceback.extract_tb(error.__traceback__)
        site = users_own([(x.filename, x.lineno or 0) for x in reversed(frames)]) or NOWHERE
        text, fix = self._first_line(error), MEND
        if isinstance(error, torch.OutOfMemoryError):
            fix = "This machine is too small for it. Check its shapes only."
        self._findings.append(finding("crash", site, f"{type(error).__name__}: {text}", fix, []))

    def _judge_drift(self, measurement: Measurement) -> None:
        drift, errors = measurement.report(), measurement.errors()
        excess = measurement.excess(errors)
        # The program's own dtypes may stray as far with no chip at all.
        plain = measurement.excess(measurement.errors(Lane(measurement.tape))) if excess > 1 else 0
        is_chips_doing = plain <= 1 or excess > 2 * plain
        self._drift = drift
        if excess <= 1:
            return
        # The search for advice may be cut short, and the finding must not wait for it.
        self._findings.append(self._drift_finding(measurement, drift, is_chips_doing))
        self._publish_now()
        if is_chips_doing and self._chip.rule_with("splits_products"):
            for advice in advise(measurement):
                drift["advice"] = advice
                self._findings[-1] = self._drift_finding(measurement, drift, is_chips_doing)
                self._publish_now()

    def _drift_finding(
        self, measurement: Measurement, drift: Drift, is_chips_doing: bool
    ) -> Finding:
        worst = max(drift["results"], key=lambda x: x["error"] / x["limit"])
        advice = drift["advice"]
        leaves = [x for x in drift["modules"] if x["is_leaf"]]
        suspects = [x["name"] for x in sorted(leaves, key=lambda x: -x["own"])]
        fix = "Look at the modules with the largest own error, and at the other findings."
        message = (
            f"The error of the {worst['name']} is {wording.error(worst['error'])} of its size."
        )
        if not is_chips_doing:
            message += " The program's own dtypes give much the same error on any device."
            fix = wording.own_dtypes_fix(worst, self._settings.tolerance)
        elif advice and advice["is_enough"]:
            suspects = advice["modules"]
            fix = wording.precision_fix(advice, self._chip.software)
        return finding(
            "drift",
            measurement.site_of(suspects) or NOWHERE,
            message,
            fix,
            [self._chip.software],
            rule=self._chip.rule_with("splits_products") if advice else None,
        )

    def _measure(self, tape: Tape) -> list[str]:
        """Gives what it could not."""
        peak = self._observer.timeline.divide().steps[0]["peak_bytes"]
        if _RERUN_MEMORY * peak > _bridge.info()["memory_bytes"]:
            return ["Drift: it needs more memory than there is. Try a smaller batch."]
        try:
            with rerunning():
                measurement = Measurement(tape, self._chip.index, self._settings.tolerance)
                self._judge_drift(measurement)
        except (RuntimeError, IndexError, ValueError) as error:
            return [f"Drift: the step could not be run again ({self._first_line(error)})."]
        has_gradients = any(isinstance(x, Result) and x.name == "gradients" for x in tape.items)
        is_training = self._observer.timeline.divide().unit in (OPTIMIZER_STEP, BACKWARD_PASS)
        is_whole = has_gradients or not is_training
        self._incomplete = [] if is_whole else ["drift was not measured in the gradients"]
        if measurement.has_nan_result:
            self._incomplete.append("a result is NaN even in float64")
        return [
            f"Drift after the first {'step' if has_gradients else 'call, and in gradients'}.",
            "Drift in any output but the last model's largest.",
        ]

    def finish(self) -> ChipReport:
        """Call once the watching is over."""
        self.ending = self.ending or "finished"
        self._publish_now()
        taping = self._observer.taping
        taping.stop()
        if self.ending != "interrupted" and self._measures_drift:
            no_result = ["Drift: no module, loss or function gave a floating-point result."]
            self._gaps = self._measure(taping.best) if taping.best else no_result
            if not taping.best and not self._observer.has_floats:
                self._incomplete = []  # integers do not drift
        self._publish_now()
        return self.report()

    def _recompiles(self, steps: Steps) -> Iterator[Finding]:
        rule = self._chip.rule_with("compiles_each_shape")
        for x in self._observer.shapes.culprits(steps):
            # Ponte's own target pads such a size by itself.
            whose, counts = [self._chip.software], steps.count(x.compiles)
            yield finding("recompile", x.origin.site, x.message(), x.fix(), whose, counts, rule)

    def report(self) -> ChipReport:
        """Until it has an ending, the run counts as crashed."""
        observer = self._observer
        steps = observer.timeline.divide()
        findings = [
            *self._findings,
            *observer.hazards.findings(self._chip, steps),
            *self._recompiles(steps),
        ]
        findings.sort(key=precedence)
        memory, ranks = observer.memory, max(observer.collectives.ranks, self._settings.ranks)
        gaps = [*self._gaps, *filter(None, [self._chip.caveat])]
        if self._settings.shapes_only and memory.is_sharded:
            gaps.append("The memory that it takes to build the model, before it is sharded.")
        if len(steps.steps) < 3:
            gaps.append("Recompiles and reads in later steps: the run had too few.")
        if observer.has_compiled_graphs:
            gaps.append(
                "Where the vendor's compiler would break a compiled graph, or fall back in it."
            )
        report = ChipReport(
            chip=self._chip.name,
            software=self._chip.software,
            ending=self.ending or "crashed",
            operators=observer.operators,
            step_unit=steps.unit,
            steps=steps.steps,
            findings=findings,
            drift=self._drift,
            capacity=[
                sizing.capacity(x, memory, ranks, steps.steps[-1]) for x in self._chip.models
            ],
            rules=self._chip.rules,
            not_checked=gaps + _NEVER_CHECKED,
            incomplete=list(self._incomplete),
            verdict="incomplete",
            sizing=Sizing(
                ranks=ranks,
                is_sharded=memory.is_sharded,
                memory=sizing.parts_of_the_peak(memory),
                collectives=observer.collectives.of_last_step(steps),
            ),
            losses=None,
            compilation=None,
        )
        self._secrets.learn(sys.argv, os.environ)
        self._secrets.hide_in(report)
        return report
