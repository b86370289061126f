"""Find experiments by name, and their stored results."""

from pathlib import Path

from lipread_core.experiments import future_work, paper_a, paper_b
from lipread_core.experiments.curve_results import CurveResults
from lipread_core.experiments.experiment import Experiment
from lipread_core.experiments.results import RESULTS_METADATA_FILE
from lipread_core.experiments.table_results import TableResults
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.storage import PACKAGE_DIRECTORY, get_home_directory

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (*paper_a.EXPERIMENTS, *paper_b.EXPERIMENTS, future_work.FUTURE_WORK)
}
SHIPPED_RESULTS_DIRECTORY = PACKAGE_DIRECTORY / "shipped_results"


def find_experiment(name: str) -> Experiment:
    """Look up an experiment.

    Args:
        name: A key of `EXPERIMENTS`, such as "a1".

    Returns:
        The experiment.

    Raises:
        LipreadError: If no experiment has this name.
    """
    if name not in EXPERIMENTS:
        raise LipreadError(f"There is no table {name!r}: use one of {', '.join(EXPERIMENTS)}.")
    return EXPERIMENTS[name]


def get_results_class(experiment: Experiment) -> type[TableResults] | type[CurveResults]:
    """Choose how the results of an experiment are shown.

    Args:
        experiment: The experiment.

    Returns:
        `TableResults` if it has metrics, or else `CurveResults`.
    """
    return TableResults if experiment.metrics else CurveResults


def list_result_directories(name: str) -> dict[str, Path]:
    """List the stored results of an experiment.

    Args:
        name: The experiment's name.

    Returns:
        The directories by label: first "shipped", then each result in the home directory.
    """
    directories = {}
    if (SHIPPED_RESULTS_DIRECTORY / name / RESULTS_METADATA_FILE).exists():
        directories["shipped"] = SHIPPED_RESULTS_DIRECTORY / name
    for path in sorted(get_home_directory().glob(f"results/{name}-*/{RESULTS_METADATA_FILE}")):
        directories[path.parent.name] = path.parent
    return directories


def read_results(name: str, directory: Path) -> TableResults | CurveResults:
    """Read stored results.

    Args:
        name: The experiment's name.
        directory: Where the results were written.

    Returns:
        The results, as a table or as curves.
    """
    experiment = find_experiment(name)
    return get_results_class(experiment).read(experiment, directory)
