import argparse
import os

from radloop.process import start_service
from radloop.schemas.jobs import JobQueue
from radloop_worker.learning.errors import LearningError

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m radloop_worker")
    parser.add_argument(
        "--queues", nargs="+", choices=[queue.value for queue in JobQueue], help="default: all"
    )
    parser.add_argument("--job", type=int, help="run this one job and stop, as the worker does for training")
    options = parser.parse_args()
    backend = start_service("worker")
    # Imported only now, since torch takes seconds.
    from radloop_worker.consumer import consume
    from radloop_worker.jobs.runner import run_job

    if options.job:
        os.nice(5)  # readers and the fast loop come first
        run_job(backend, options.job)
    else:
        try:
            raise SystemExit(consume(backend, options.queues or [queue.value for queue in JobQueue]))
        except LearningError as error:  # the device that it was told to use is not there
            raise SystemExit(str(error)) from None
