"""The last step of `compare`: from finished runs to the report's files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unseen.data.dataset import Dataset
from unseen.report.comparison import Comparison, summarize
from unseen.report.files import write_report
from unseen.report.options import ReportOptions
from unseen.report.views import store_views
from unseen.runs.stored import StoredRun
from unseen.study.rehearse_adapting import rehearse
from unseen.support.deadline import Deadline
from unseen.support.progress import log, waiting

_SECONDS_FOR_HEATMAPS = 15


def report_on(
    data: Dataset,
    runs: Sequence[StoredRun],
    out: Path,
    *,
    options: ReportOptions,
    left_out: dict[str, str] | None = None,
    failures: dict[str, str] | None = None,
    adapt: Sequence[int] = (),
    device: str = "cpu",
    deadline: Deadline | None = None,
) -> Comparison:
    """Store all that needs the images, and write the report. The caller must hold `out`."""
    options = options.describing(runs)
    comparison = summarize(runs, left_out=left_out, failures=failures, options=options)
    if adapt:
        rehearse(data, comparison.leading, adapt, device)
    has_time = deadline is None or deadline.seconds_left > _SECONDS_FOR_HEATMAPS
    if not has_time:
        log.info("No time is left for heatmaps. The same command again adds them.")
    store_views(comparison, data, out, device if has_time else None)
    with waiting("Drawing the report"):
        write_report(comparison, out)
    return replace(comparison, folder=out)
