deadline=$(($(date +%s) + VERIFY_SECONDS))
body=$(mktemp)
while :; do
  status=$(curl --silent --globoff --max-time 15 --output "$body" --write-out "%{http_code}" \
    --header "Host: $VERIFY_HOST" --header "X-Forwarded-Proto: https" "$VERIFY_URL")
  case $status in
    # A redirect leads to the public host, which is checked once it has been switched.
    3??) exit 0 ;;
    2??) case $(cat "$body") in *"${VERIFY_CONTAINS:-}"*) exit 0 ;; esac ;;
  esac
  if [ "$(date +%s)" -ge "$deadline" ]; then
    case $status in
      000) echo "it does not answer" ;;
      2??) echo "it answers HTTP $status without the text of verify.contains" ;;
      *) echo "it answers HTTP $status" ;;
    esac
    exit 1
  fi
  sleep 2
done
