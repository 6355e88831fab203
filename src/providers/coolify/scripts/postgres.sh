export PGHOST="$DB_HOST" PGPORT="$DB_PORT" PGDATABASE="$DB_NAME" PGUSER="$DB_USER" PGPASSWORD="$DB_PASSWORD"
export PGCONNECT_TIMEOUT=30

client() { psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --output /dev/null "$@"; }

run_sql() { printf "%s\n" "$SQL" | client; }

change_password() {
  # An earlier attempt may have changed it already.
  client --command "SELECT 1" 2>/dev/null || PGPASSWORD="$NEW_PASSWORD"
  {
    echo "SET log_min_error_statement = panic;"
    echo "ALTER ROLE CURRENT_USER PASSWORD '$NEW_PASSWORD';"
  } | client
}

# It is one transaction, which a dump that is cut short never commits.
load_dump() {
  pg_restore --list "$DUMP" >/dev/null
  work=$(mktemp -d)
  {
    printf "%s\n" "$EMPTY"
    pg_restore --no-owner --no-acl --single-transaction --file - "$DUMP" && touch "$work/whole"
  } | client
  test -e "$work/whole"
  changing_data
  run_sql
}
