-- A portal account: the login steps and secrets that several sources may share. Dry runs write
-- here too, because a portal counts their logins like any others. portal_session is only read.
CREATE TABLE portal_account (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    login          text NOT NULL UNIQUE,   -- a slow hash of name, config and the secrets it names
    name           text NOT NULL,          -- session.name, or empty
    config         jsonb NOT NULL,         -- contained in the config of each source of the account
    sealed         bytea,                  -- cookies and token, encrypted under a key from those
    source         text NOT NULL,          -- the source that tried the latest login,
    rules          text NOT NULL,          -- and a digest of its whole section
    tried_at       timestamptz NOT NULL DEFAULT now(),
    unconfirmed    integer NOT NULL DEFAULT 0,   -- logins in a row that nobody saw succeed or fail
    rejection      text,
    rejected_at    timestamptz,
    secret_changed boolean NOT NULL DEFAULT false   -- since the rejection, as a worker has seen
);

CREATE TABLE one_time_code (
    seed    text PRIMARY KEY,      -- a slow hash
    used_at timestamptz NOT NULL   -- the start of the period of the latest code that was taken
);

-- Workers that have a database user of their own need no new grant.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT grantee::regrole AS role, privilege_type
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'portal_session'::regclass AND grantee NOT IN (0, relowner)
    LOOP
        EXECUTE format(
            'GRANT %s ON portal_account, one_time_code TO %s', given.privilege_type, given.role);
    END LOOP;
END $$;

-- The portal_account whose rejection paused the source. A pause that a person made has none.
ALTER TABLE source ADD COLUMN refused_account bigint;

-- Sources that a rejection has paused already become accounts, one for each login. Their hash was
-- made from other parts of the config, which `config` holds for them.
WITH refused AS (
    SELECT DISTINCT ON (s.name) s.name AS source, p.name, p.login, p.rejection, p.rejected_at,
        c -> 'session' ->> 'name' AS given_name,
        CASE WHEN c ? 'session' THEN jsonb_build_object(
            'login', c #> '{session,login}', 'logged_in', c #> '{session,logged_in}',
            'rejected', c #> '{session,rejected}') ELSE c -> 'browser' END AS config
    FROM source s
    JOIN source_version v ON (v.name, v.version) = (s.name, s.live_version)
    CROSS JOIN LATERAL CAST(v.config AS jsonb) AS c
    JOIN portal_session p ON p.name = coalesce(c -> 'session' ->> 'name', s.name)
    WHERE s.paused AND p.rejection IS NOT NULL AND c ?| ARRAY['session', 'browser']
        AND s.pause_reason ~ '^\S+ of run \S+: (the login of|not trying this login again)'
    ORDER BY s.name, p.rejected_at DESC
), grouped AS (
    SELECT *, first_value(login) OVER (
        PARTITION BY given_name, coalesce(config -> 'login', config)
        ORDER BY rejected_at DESC, login
    ) AS shared
    FROM refused
), accounts AS (
    INSERT INTO portal_account (login, name, config, source, rules, rejection, rejected_at)
    SELECT DISTINCT ON (login) login, name, config, source, '', rejection, rejected_at
    FROM grouped WHERE login = shared
    RETURNING id, login
)
UPDATE source SET refused_account = accounts.id
FROM grouped JOIN accounts ON accounts.login = grouped.shared WHERE source.name = grouped.source;
