"""Names and arguments of the queues. The engine and workers must declare them alike."""

from typing import Any

CHECK_INS = "headrace.check-ins"
COMPLETIONS = "headrace.completions"
DEAD_LETTERS = "headrace.dead"
EVENTS_EXCHANGE = "headrace.events"
INTAKE = "headrace.intake"

LEAST_RABBITMQ = 4
"""Earlier versions take a delivery limit of -1 literally, and drop a message that comes back."""

DELIVERY_LIMIT = 20

# The headers with which a worker has the engine park a message, by sending it to `DEAD_LETTERS`.
QUEUE_HEADER = "headrace-queue"
REASON_HEADER = "headrace-reason"

RETURNS_HEADER = "headrace-returns"
"""On a copy that took the place of a message in its queue: how often the message had come back."""

STEP_QUEUE_ARGUMENTS: dict[str, Any] = {
    "x-queue-type": "quorum",
    "x-delivery-limit": DELIVERY_LIMIT,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": DEAD_LETTERS,
    "x-dead-letter-strategy": "at-least-once",
    # RabbitMQ falls back to at-most-once dead-lettering under any other overflow setting.
    "x-overflow": "reject-publish",
}

# For queues with nowhere to dead-letter to, where the default limit would drop messages. A policy
# can still set one, and arguments cannot be added to a queue. So whoever consumes such a queue
# swaps a message that has come back for a copy, whose count starts again.
KEEPING_QUEUE_ARGUMENTS: dict[str, Any] = {"x-queue-type": "quorum", "x-delivery-limit": -1}

CHECK_IN_QUEUE_ARGUMENTS: dict[str, Any] = {"x-queue-type": "quorum", "x-message-ttl": 2000}


def step_queue(processor: str, *, dry_run: bool = False) -> str:
    return f"headrace.{'dry-run' if dry_run else 'step'}.{processor}"


def is_step_queue(queue: str) -> bool:
    return queue.startswith(("headrace.step.", "headrace.dry-run."))
