-- Removes the login `runtime`, and ends its sessions. No data is lost, and running this again is harmless.

-- This is committed first, so that nobody signs in while the rest runs.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_roles WHERE rolname = 'runtime') THEN
        ALTER ROLE runtime NOLOGIN PASSWORD NULL;
    END IF;
END
$$;

DO $$
BEGIN
    -- A session outlives its role.
    LOOP
        PERFORM pg_stat_clear_snapshot();
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'runtime';
        EXIT WHEN NOT FOUND;
        PERFORM pg_sleep(0.05);
    END LOOP;
    IF EXISTS (SELECT FROM pg_roles WHERE rolname = 'runtime') THEN
        -- The large objects that it wrote are its own, and would be dropped with it.
        REASSIGN OWNED BY runtime TO CURRENT_USER;
        DROP OWNED BY runtime;
        DROP ROLE runtime;
    END IF;
END
$$;
