-- The rights of the login `runtime`, if there is one. Coolify's dumps leave all rights out.
DO $$
DECLARE
    space name;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'runtime') THEN
        RETURN;
    END IF;

    -- Before Postgres 15, everyone may create tables in `public`.
    IF EXISTS (SELECT FROM pg_namespace WHERE nspname = 'public') THEN
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    END IF;

    -- These are for what is there now.
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO runtime', current_database());
    FOR space IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO runtime', space);
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %I TO runtime', space);
        EXECUTE format('GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA %I TO runtime', space);
    END LOOP;

    -- These are for what the owner creates later.
    ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO runtime;
    ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO runtime;
    ALTER DEFAULT PRIVILEGES GRANT USAGE, SELECT ON SEQUENCES TO runtime;
END
$$;
