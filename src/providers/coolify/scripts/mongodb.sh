program=$(command -v mongosh || command -v mongo)

client() {
  "$program" --quiet --host "$DB_HOST" --port "$DB_PORT" --username "$DB_USER" --password "$DB_PASSWORD" \
    --authenticationDatabase admin admin --eval "$1"
}

change_password() {
  # An earlier attempt may have changed it already.
  client "db.version()" >/dev/null 2>&1 || DB_PASSWORD="$NEW_PASSWORD"
  client "db.changeUserPassword('$DB_USER', '$NEW_PASSWORD')"
}

# The dump holds the logins too, and those must stay as Coolify knows them.
load_dump() {
  gzip -t <"$DUMP"
  client "db.version()" >/dev/null
  changing_data
  client "db.getMongo().getDBNames().filter(it => !/^(admin|config|local)$/.test(it)).forEach(it => db.getSiblingDB(it).dropDatabase())"
  mongorestore --host "$DB_HOST" --port "$DB_PORT" --username "$DB_USER" --password "$DB_PASSWORD" \
    --authenticationDatabase admin --gzip --archive="$DUMP" --stopOnError --nsExclude "admin.*" --nsExclude "config.*"
}
