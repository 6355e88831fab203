export MYSQL_PWD="$DB_PASSWORD"
program=$(command -v mariadb || command -v mysql)

# Binary mode turns off the client's own commands, which a dump must not be able to run.
client() {
  "$program" --protocol=tcp --host="$DB_HOST" --port="$DB_PORT" --user=root --database="$DB_NAME" \
    --binary-mode --batch --raw --skip-column-names --default-character-set=utf8mb4 "$@"
}

change_password() { echo "ALTER USER \`$DB_USER\`@\`%\` IDENTIFIED BY '$NEW_PASSWORD';" | client; }

load_dump() {
  tail -c 200 "$DUMP" | grep -q "Dump completed" || {
    echo "the dump is cut short, or is not one of MySQL or MariaDB"
    exit 1
  }
  drops=$(printf "%s\n" "$EMPTY" | client)
  work=$(mktemp -d)
  command -v sed >/dev/null
  changing_data
  { echo "SET FOREIGN_KEY_CHECKS = 0;"; printf "%s\n" "$drops"; } | client
  # MySQL writes the ids of its transactions into a dump, and refuses ids that it has seen.
  { LC_ALL=C sed "/^SET @@GLOBAL.GTID_PURGED=/ { :more; /;$/! { N; b more; }; d; }" "$DUMP" && touch "$work/whole"; } | client
  test -e "$work/whole"
}
