"""Headrace's own processes in a stack: the engine and the stock sub-processors."""

import asyncio
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import aio_pika

from cli import apply
from cli.client import Client
from cli.output import Failure
from cli.stack.errors import StackError
from cli.stack.folder import Folder
from cli.stack.process import Process
from cli.stack.programs import Say
from cli.stack.server import Server, answers
from headrace_sdk.queues import step_queue
from processors.templates import stock_templates


class Module(Server):
    def __init__(self, folder: Folder, say: Say, variables: Mapping[str, str]) -> None:
        super().__init__(folder, say)
        self.variables = variables

    def run(self, log: str, *arguments: str) -> Process:
        # Away from where the user stands: a package there named `processors` would shadow ours.
        command = [sys.executable, "-P", "-m", *arguments]
        environment = {**os.environ, **self.variables, "PYTHONUNBUFFERED": "1"}
        if secrets := environment.get("HEADRACE_SECRETS_DIR"):
            environment["HEADRACE_SECRETS_DIR"] = str(Path(secrets).absolute())
        path = self.folder.log(log)
        return Process(self.name, command, path, env=environment, cwd=path.parent)


class Engine(Module):
    name = "The engine"

    async def launch(self) -> Process:
        return self.run("engine", "cli", "serve")

    async def ready(self) -> bool:
        return await answers(f"{self.variables['HEADRACE_API_URL']}/readyz")

    async def migrate(self) -> None:
        await self.run("engine", "cli", "migrate").finish()

    async def save_stock_templates(self) -> None:
        url, token = (self.variables[f"HEADRACE_API_{name}"] for name in ("URL", "TOKEN"))
        try:
            with Client(url, token) as client:
                results = await asyncio.to_thread(apply.save, client, apply.plan([], stock=True))
        except Failure as failure:
            results = [{"faults": failure.lines}]
        if faults := [fault for result in results for fault in result["faults"]]:
            log = self.folder.log("engine")
            raise StackError(f"Could not save the stock templates: {faults[0]}. See {log}.")
        for result in results:
            if "note" in result:
                self.say(f"{result['name']}: {result['note']}")


class Processors(Module):
    name = "The stock worker"

    async def launch(self) -> Process:
        return self.run("processors", "headrace_sdk", "processors.worker:worker")

    async def ready(self) -> bool:
        """Whether the queue of the first stock step has a consumer."""
        name = step_queue(stock_templates()[0]["steps"][0]["processor"])
        try:
            async with await aio_pika.connect(self.variables["HEADRACE_AMQP_URL"]) as connection:
                queue = await (await connection.channel()).declare_queue(name, passive=True)
                return bool(queue.declaration_result.consumer_count)
        except (OSError, aio_pika.AMQPException):
            return False
