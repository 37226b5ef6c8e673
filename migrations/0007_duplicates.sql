-- A key no longer decides alone what is a duplicate, so each notification under it gets a row.

CREATE TABLE notification (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source      text NOT NULL,
    dedupe_key  text NOT NULL,
    root_run_id uuid NOT NULL,
    run_id      uuid NOT NULL,
    -- A digest of its attachments and links. Null if one of its links gave no document, so that
    -- a copy asks again.
    contents    text,
    sent_at     timestamptz NOT NULL,
    stored_at   timestamptz,   -- until then the row holds only while a run of its root is open
    UNIQUE (source, dedupe_key, root_run_id)
);

-- dedupe_claim says of a notification only that it was stored. For those that have no row above,
-- this gives what they held, for as long as their runs are kept.
CREATE VIEW completed_run AS
SELECT id, root_run_id, input, context
FROM run JOIN run_context ON run_id = id WHERE status = 'completed' AND NOT dry_run;
CREATE TRIGGER read_only INSTEAD OF INSERT OR UPDATE OR DELETE ON completed_run
    FOR EACH ROW EXECUTE FUNCTION refuse_change();

-- The stock processors' own account, if there is one, goes on working.
DO $$
DECLARE account name;
BEGIN
    FOR account IN SELECT rolname FROM pg_class, aclexplode(relacl) JOIN pg_roles r ON r.oid = grantee
        WHERE pg_class.oid = 'dedupe_claim'::regclass AND privilege_type = 'INSERT'
            AND grantee <> relowner
    LOOP
        EXECUTE format('GRANT SELECT, INSERT, UPDATE ON notification TO %I', account);
        EXECUTE format('GRANT SELECT ON completed_run TO %I', account);
    END LOOP;
END $$;

ALTER TABLE run ADD replay_options json;
