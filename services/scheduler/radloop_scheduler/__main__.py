from radloop.process import start_service
from radloop_scheduler.loop import run

if __name__ == "__main__":
    run(start_service("scheduler"))
