-- Whether a queue is moving, and whether RabbitMQ may have lost what was in it.

ALTER TABLE attempt ADD COLUMN queue text;
COMMENT ON COLUMN attempt.queue IS 'Where its dispatch is sent. Null for a child run.';

CREATE INDEX CONCURRENTLY attempt_answered ON attempt (queue, dispatched_at)
    WHERE queue IS NOT NULL AND status IN ('succeeded', 'halted', 'failed')
        AND coalesce(error ->> 'type', '') NOT IN ('deadline', 'interrupted');

ALTER TABLE pulse ADD COLUMN broker_outage_ended_at timestamptz;
COMMENT ON COLUMN pulse.broker_outage_ended_at IS
    'When a bridge last got RabbitMQ back, or found it emptied. Null until a bridge has looked.';
