-- Retention of portal sessions and of what the move off a legacy system leaves behind

ALTER TABLE portal_session ADD saved_at timestamptz NOT NULL DEFAULT now();

-- All that stays of a pruned handover, so that a late copy is neither passed on again nor run.
CREATE TABLE pruned_handover (digest bytea PRIMARY KEY);
CREATE FUNCTION handover_digest(source text, key text) RETURNS bytea LANGUAGE sql STABLE
    RETURN sha256(convert_to(source || ' ' || key, 'UTF8'));

CREATE INDEX CONCURRENTLY handover_by_time ON handover (forwarded_at)
    WHERE forwarded_at IS NOT NULL;
CREATE INDEX CONCURRENTLY legacy_outcome_by_time ON legacy_outcome (reported_at);
CREATE INDEX CONCURRENTLY notification_not_stored ON notification (root_run_id)
    WHERE stored_at IS NULL;
