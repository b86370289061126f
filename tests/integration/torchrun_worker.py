"""A torchrun script that trains runs, and saves a trace of what each process did.

Its arguments are the output directory, and a JSON list of jobs. A job is a run's name, the step at
which every process exits (or null), and the options of `lr.train`.
"""

import json
import os
import sys
from unittest.mock import patch

import torch

import lipread_core as lr
from lipread_core.tasks import get_task
from lipread_core.training.trainer import Trainer
from lipread_core.utils import distributed


def trace_training(name, exit_step, options):
    trace = {"steps": [], "examples": [], "support_sums": [], "write_count": 0}
    task_class = type(get_task("words"))
    step = Trainer.step
    fit = Trainer.fit
    compute_scores = task_class.compute_validation_scores

    def trace_step(trainer, micro_batches):
        if trainer.state.step == exit_step:
            distributed.gather_objects(0)  # A barrier: the main process has saved its state.
            os._exit(1)
        trace["steps"].append(trainer.state.step)
        examples = [example for batch in micro_batches for example in batch.examples]
        trace["examples"].append([(example.row, example.label) for example in examples])
        if micro_batches[0].support:
            support_frames, _ = micro_batches[0].support
            trace["support_sums"].append(int(support_frames.sum()))
        step(trainer, micro_batches)
        parameters = trainer.objective.parameters()
        trace["last_weights"] = [parameter.detach().clone() for parameter in parameters]

    def trace_fit(trainer):
        fit(trainer)
        trace["best_weights"] = trainer.model.state_dict()

    def trace_scores(task, predictions):
        trace["validation_clips"] = predictions[["clip", "start"]].to_numpy().tolist()
        return compute_scores(task, predictions)

    def count_write(event, arguments):
        if event in ("os.rename", "os.remove") and os.environ["LIPREAD_HOME"] in str(arguments[0]):
            trace["write_count"] += 1

    sys.addaudithook(count_write)
    with (
        patch.multiple(Trainer, step=trace_step, fit=trace_fit),
        patch.object(task_class, "compute_validation_scores", trace_scores),
        patch("lipread_core.training.trainer.SAVE_EVERY_SECONDS", 0),
    ):
        lr.train("words", "drawn", name=name, **options)
    return trace


def main():
    output_directory, jobs = sys.argv[1:]
    for name, exit_step, options in json.loads(jobs):
        trace = trace_training(name, exit_step, options)
        torch.save(trace, f"{output_directory}/{name}-{distributed.get_rank()}.pt")


if __name__ == "__main__":
    main()
