import argparse

from radloop.jobs.schemas import JobQueue
from radloop.process import start_service

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m radloop_worker")
    parser.add_argument(
        "--queues", nargs="+", choices=[queue.value for queue in JobQueue], help="default: all"
    )
    queues = parser.parse_args().queues or [queue.value for queue in JobQueue]
    backend = start_service("worker")
    from radloop_worker.consumer import consume  # only now, since torch takes seconds to import

    raise SystemExit(consume(backend, queues))
