set -eu
umask 077
if [ -n "${DUMP_URL:-}" ]; then wget -q -O "$DUMP" "$DUMP_URL"; else cp "$DUMP_FILE" "$DUMP"; fi
test -s "$DUMP"
