set -eu

# From here on a failure leaves the database restored in part, so the dump stays for another attempt.
changing_data() {
  trap - EXIT
  echo "orgform: changing data"
}

restore() {
  trap 'rm -f "$DUMP"' EXIT
  load_dump
  rm -f "$DUMP"
}
