-- Retention of portal sessions and of what the move off a legacy system leaves behind

ALTER TABLE portal_session ADD saved_at timestamptz NOT NULL DEFAULT now();
