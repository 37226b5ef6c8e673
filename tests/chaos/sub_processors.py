"""The stock processors, and one that does what a run's input says and logs each execution."""

import asyncio
import json
import os
from pathlib import Path

from headrace_sdk import Fail, Halt, Retry, Worker
from processors.worker import worker as stock

KILLED_BY_MAIL = 86

worker = Worker(concurrency=32)
worker.include(stock)


@worker.processor("chaos.step")
async def obey(step):
    line = json.dumps([step.run_id, step.step, step.attempt, sorted(step.context)])
    with Path(os.environ["CHAOS_LOG"]).open("a") as log:  # noqa: ASYNC230
        log.write(line + "\n")
    await asyncio.sleep(step.input["work"])
    match step.input["orders"].get(step.step):
        case "halt":
            raise Halt("restricted")
        case "fail":
            raise Fail("as ordered", "ordered")
        case "stumble" if step.attempt == 1:
            raise Retry("as ordered", "ordered")
    return {"attempt": step.attempt}


@worker.processor("chaos.kill")
async def die(step):
    os._exit(KILLED_BY_MAIL)
