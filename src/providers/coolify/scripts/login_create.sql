-- The login `runtime`, which reads and writes rows but cannot change the schema. Running this again is harmless.

-- A failing statement would otherwise be logged with the password in it.
SET log_min_error_statement = panic;

DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'runtime') THEN
        CREATE ROLE runtime;
    END IF;
END
$$;
ALTER ROLE runtime LOGIN NOSUPERUSER NOCREATEDB NOCREATEROLE PASSWORD '{{password}}';
