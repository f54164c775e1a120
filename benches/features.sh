#!/usr/bin/env bash
# Measures each site feature through each entry point, with one item and with many.
#
#     benches/features.sh target/release/robotgate [target/release/examples/embed]
#
# It takes about three minutes, and needs Linux, wrk and nginx.
set -e
embed_binary=${2:+$(realpath "$2")}
source "$(dirname "$0")/common.sh"
seconds=1
log_line_count=200000

{ echo 'User-agent: *'; printf 'Disallow: /%s/\n' private section{1..60}; } >robots.txt
awk -v agents="$browser|$google" -v count=$log_line_count 'BEGIN {
  split(agents, agent, "|")
  for (i = 0; i < count; i++)
    printf "198.18.%d.%d - - [17/May/2026:%02d:%02d:%02d +0000] \"GET /page/%d HTTP/1.1\" 200 9 \"-\" \"%s\"\n",
      i % 7, i % 251, i / 36000, i / 600 % 60, i / 10 % 60, i % 1499, agent[i % 2 + 1]
}' >access.log

# format_items FORMAT COUNT: prints a YAML list, with each item's number in FORMAT.
format_items() { echo "[$(seq -s , -f "$1" "$2")]"; }

start_embedded() {
  taskset -c 0 "$embed_binary" robotgate.yaml $proxy $upstream >events 2>stderr &
  pid=$!
  curl -fsS -o /dev/null --retry 20 --retry-delay 1 --retry-connrefused "http://$proxy/" 2>/dev/null
}

# measure_feature NAME AGENT SITE_KEYS: prints a row. No request is refused, so each one is checked
# against every item.
measure_feature() {
  local cells="| $1 |"
  serve_site "$3"
  run_load "$1" 200 /page/ "$2"
  cells+=" $result |"
  result=
  if [[ $embed_binary ]]; then
    start_embedded
    run_load "$1" 200 /page/ "$2"
  fi
  cells+=" $result |"
  serve_site "$3" "forward_auth: { listen: '$proxy', front: caddy }"
  run_load "$1" '200 204' /page/ "$2" 'X-Forwarded-Host: 127.0.0.1' 'X-Forwarded-Method: GET'
  run_command "$1" test --config robotgate.yaml --user-agent "$2" http://127.0.0.1/page/1
  cells+=" $result | $((best / 1000)) |"
  run_command "$1" replay access.log --config robotgate.yaml
  echo "$cells $(format_number %.1f "$best / $log_line_count") |"
}

echo '| feature | proxy, µs | embedded, µs | forward auth, µs | `test`, ms | `replay`, µs |'
echo '|---|--:|--:|--:|--:|--:|'
measure_feature none "$google" ''
measure_feature '`block`' "$google" 'block: [ai-training, ai-search, seo]'
for count in 1 10000; do
  seq -f $'User-agent: Acme%.0fBot\nDisallow: /' $count >extra.txt
  measure_feature "\`robots_append\`, $count" "$google" 'robots_append: extra.txt'
done
for count in 1 100000; do
  awk -v count=$count 'BEGIN { for (i = 0; i < count; i++) printf "2001:db8:%x:%x::/64\n", i / 999, i % 999 * 2 }' >deny.txt
  measure_feature "\`deny\`, $count" "$google" "deny: 'file:deny.txt'"
done
for count in 1 1000; do
  measure_feature "\`challenge.paths\`, $count" "$browser" "challenge: { paths: $(format_items /area%.0f/ $count) }"
  measure_feature "\`routes\`, $count" "$google" "routes: $(format_items "{ path: /area%.0f/, upstream: 'http://$upstream' }" $count)"
done
for count in 1 100; do
  limits=$(format_items '{ paths: /area%.0f/, rate: 1/s }' $count)
  measure_feature "\`rate_limits\`, $count" "$google" "rate_limits: [{ rate: 1000000/s }, ${limits#[}"
  measure_feature "\`exempt\`, $count" "$google" "exempt: $(format_items '{ crawlers: Googlebot, paths: /area%.0f/ }' $count)"
done
measure_feature '`headers`, 10' "$google" "headers: { $(seq -s , -f 'X-Header-%.0f: value' 10) }"
