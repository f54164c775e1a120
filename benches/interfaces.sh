#!/usr/bin/env bash
# Measures the cost of each kind of request, sink and command, and prints Markdown tables.
#
#     ROBOTS_CORPUS=DIRECTORY benches/interfaces.sh target/release/robotgate
#
# robotgate has one core, and the load, the upstream and the collectors share another. It takes about
# six minutes, and needs Linux, wrk, h2load, nginx, redis-server, htpasswd, openssl, perl and curl.
# ROBOTS_CORPUS contains at least 1,000 real robots.txt files. ACCESS_LOG, a log in combined
# format, replaces the generated one.
set -e
corpus=$(realpath "${ROBOTS_CORPUS:?set it to a directory of robots.txt files}")
log=$(realpath "${ACCESS_LOG:-/dev/null}")
source "$(dirname "$0")/common.sh"

# measure_load NAME STATUSES PATH AGENT [HEADER...]
measure_load() { run_load "$@"; echo "| $1 | $result |"; }

# time_command NAME LINES COMMAND...
time_command() {
  run_command "$1" "${@:3}"
  echo "| $1 | $(format_number %.0f "$best / 1000") | ${2:+$(($2 * 1000000 / best))} |"
}

redis-server --bind 127.0.0.1 --port $store_port --save '' >/dev/null &
# A syslog collector that discards what it reads, so that it takes little from the load's core.
perl -MIO::Socket::INET -e '
  $socket = IO::Socket::INET->new(LocalAddr => shift, Proto => "udp") or die $@;
  1 while defined sysread $socket, $_, 65536' $syslog &
perl -MIO::Socket::INET -e '
  $socket = IO::Socket::INET->new(LocalAddr => shift, Listen => 1, ReuseAddr => 1) or die $@;
  while ($peer = $socket->accept) { 1 while sysread $peer, $_, 1 << 20; close $peer }' $syslog &

{ echo 'User-agent: *'; printf 'Disallow: /%s/\n' private section{1..60}; } >robots.txt
head -c 100000 /dev/zero | tr '\0' a >large.html
echo 198.18.0.0/16 >google.txt
htpasswd -Bbc users ada lovelace 2>/dev/null
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
  -addext subjectAltName=DNS:localhost -keyout site.key -out site.pem 2>/dev/null

printf '| request | CPU µs |\n|---|--:|\n'
serve_site ''
idle=$(read_resident_mb)
measure_load 'proxied (the baseline)' 200 /page "$browser"
serve_site '' 'access_log: { file: events }'
measure_load 'proxied, with the access log' 200 /page "$browser"
serve_site ''
measure_load 'proxied, a 100 kB page' 200 /large "$browser"
serve_site '' "tls: { listen: '$proxy', certificates: [{ cert: site.pem, key: site.key }] }"
measure_load 'proxied, TLS with HTTP/2' 200 /page "$browser"
serve_site ''
measure_load 'proxied, a crawler' 200 /page "$google"
serve_site '' 'admin: { listen: "127.0.0.1:0" }'
measure_load 'proxied, a crawler, with the admin report' 200 /page "$google"
serve_site 'impostors: block' 'verify: { ranges: { Googlebot: google.txt }, dns: false, downloads: false }'
measure_load 'proxied, a crawler verified by a local list' 200 /page "$google"
serve_site '' "forward_auth: { listen: '$proxy', front: caddy }"
measure_load 'forward auth, allowed' '200 204' /page "$browser" 'X-Forwarded-Host: 127.0.0.1' \
  'X-Forwarded-Method: GET'

token=$(openssl rand -hex 16)
staging="environment: staging, access: { users: users, token: '$token' }"
serve_site "$staging"
cookie=$(curl -fsS -u ada:lovelace -A "$browser" -o /dev/null -w '%header{set-cookie}' "http://$proxy/")
measure_load 'staging, by cookie' 200 /page "$browser" "Cookie: ${cookie%%;*}"
serve_site "$staging"
measure_load 'staging, by token' 200 /page "$browser" "X-Robotgate-Token: $token"
serve_site "$staging"
curl -fsS -u ada:lovelace -A "$browser" -o /dev/null "http://$proxy/"
measure_load 'staging, by cached password' 200 /page "$browser" \
  "Authorization: Basic $(printf ada:lovelace | base64)"

# measure_rejection NAME TOP_LEVEL_KEY...
measure_rejection() { serve_site 'enforce: block' "${@:2}"; measure_load "refused, $1" 403 /private/ "$crawler"; }
measure_rejection 'no sink' 'events: []'
measure_rejection 'no sink, with the admin report' 'events: []' 'admin: { listen: "127.0.0.1:0" }'
for format in combined json; do
  measure_rejection "no sink, with a $format access log" 'events: []' "access_log: { file: events, format: $format }"
done
for sink in 'stdout|stdout: true' 'file|file: events' "syslog UDP|syslog: 'udp://$syslog'" \
  "syslog TCP|syslog: 'tcp://$syslog'" "Splunk|splunk: 'http://$upstream', token: a"; do
  for format in ecs ocsf cef; do
    # UDP is rate-limited, so a longer flood would only measure its queue overflowing.
    seconds=$([[ $sink == *UDP* ]] && echo 1 || echo $seconds) \
      measure_rejection "${sink%|*}, $format" "events: [{ ${sink#*|}, format: $format }]"
  done
done

# The requests before the measurement activate the counter.
serve_challenge() {
  serve_site 'challenge: true' 'events: []'
  curl -sS -A "$browser" -H 'Accept: text/html' "http://$proxy/private/[1-61]" >/dev/null
}
serve_challenge
measure_load 'challenged' 403 /private/ "$browser" 'Accept: text/html'

cat >addresses.lua <<'LUA'
-- Sends one request from each address in the given range, and exits.
local client, last_client, template
function init(args)
  client, last_client = tonumber(args[1]), tonumber(args[2])
  wrk.headers["X-Forwarded-For"] = "2001:db8:%x:%x::1"
  template = wrk.format()
end
function request()
  client = client + 1
  if client > last_client then print("complete"); os.exit(0) end
  return template:format(client / 65536, client % 65536)
end
LUA
serve_challenge
challenge_memory=()
for range in '0 1000000' '1000000 10000000'; do
  wrk -t 1 -c 32 -d 600 -s addresses.lua -H "User-Agent: $browser" -H 'Accept: text/html' \
    "http://$proxy/private/1" -- $range | grep complete >/dev/null || exit_with_error 'the challenge flood timed out'
  challenge_memory+=("$(read_resident_mb)")
done
stop_server

limit='enforce: limit, limit: { rate: 1/s, burst: 5 }'
serve_site "$limit" 'events: []'
measure_load 'limited, no sink' '200 429' /private/ "$crawler"
serve_site "$limit" 'events: []' "store: redis://127.0.0.1:$store_port"
measure_load 'limited, no sink, with the store' '200 429' /private/ "$crawler"

# Unique addresses and names fill every table. The ban table fills last.
cat >flood.lua <<'LUA'
local sent = 0
function request()
  sent = sent + 1
  local client, step = math.floor(sent / 4), sent % 4
  wrk.headers["X-Forwarded-For"] = string.format("2001:db8:%x:%x::1", client / 65536, client % 65536)
  wrk.headers["User-Agent"] = string.format("Acme%dBot/1", client)
  -- Every second client stays below the ban threshold.
  return wrk.format("GET", (step == 0 or step + client % 2 > 3) and "/robots.txt" or "/private/" .. sent)
end
LUA
# Uncatalogued crawlers share one quota, so a low rate would refuse them before they get a bucket.
serve_site 'enforce: limit, limit: { rate: 100000/s, burst: 1000 }, ban: { after: 3, within: 1h, for: 1h }' \
  "admin: { listen: $admin }" 'events: { file: /dev/null }'
wrk -t 1 -c 32 -d 40 -s flood.lua "http://$proxy" >/dev/null
curl -fsS "http://$admin/metrics" >metrics
for pattern in 'bans_declined_total [1-9]' 'table_entries{table="rates"} 200000'; do
  grep -q "^robotgate_$pattern" metrics || exit_with_error "the flood did not fill the tables: no metric matches $pattern"
done
curl -fsS -o /dev/null "http://$admin/"
full=$(read_resident_mb)
stop_server

printf '\n| command | ms | lines a second |\n|---|--:|--:|\n'
for lines in 100 500000; do
  seq -f '{"url":"/section7/%.0f","user_agent":"'"$crawler"'"}' $lines >batch
  input=batch time_command "\`test --batch\`, $lines lines" $lines test robots.txt --batch
done
{ echo 'User-agent: *'; printf 'Disallow: %s\n' /files/ '/*.png$' /blog/tags/; } >blog.txt
if [[ $log == /dev/null ]]; then
  log=generated.log
  awk -v agents="$browser|$browser|$crawler|$google" 'BEGIN {
    split(agents, agent, "|"); split("blog files blog/tags images articles", section, " ")
    for (i = 0; i < 10000; i++)
      printf "198.18.%d.%d - - [17/May/2026:%02d:%02d:%02d +0000] \"GET /%s/page-%d HTTP/1.1\" 200 %d \"-\" \"%s\"\n",
        i % 7, i % 251, i / 3600, i / 60 % 60, i % 60, section[i % 5 + 1], i % 1499, i, agent[i % 4 + 1]
  }' >$log
fi
head -n 1000 "$log" >small.log
for _ in {1..100}; do cat "$log"; done >large.log
gzip -1 -k large.log
for file in small.log large.log large.log.gz; do
  lines=$(wc -l <"${file%.gz}")
  time_command "\`replay $file\`, $lines lines" "$lines" replay $file --robots blog.txt
done
# time_log_format NAME HEADER SPACE TEMPLATE [FLAG...]: replays 500,000 generated lines. SPACE replaces
# the spaces in the User-Agent. TEMPLATE has placeholders such as <client>.
time_log_format() {
  header=$2 space=$3 template=$4 agents="$browser|$browser|$crawler|$google" perl -e '
    @agents = map { s/ /$ENV{space}/gr } split /\|/, $ENV{agents};
    @sections = qw(blog files blog/tags images articles);
    @parts = split /<(\w+)>/, $ENV{template};
    print "$ENV{header}\n" if $ENV{header};
    for $i (0 .. 499999) {
      $second = int($i / 10);
      %values = (client => "198.18." . $i % 7 . "." . $i % 251, size => $i % 9973, agent => $agents[$i % 4],
        path => "/$sections[$i % 5]/page-" . $i % 1499, epoch => 1778976000 + $second,
        time => sprintf("%02d:%02d:%02d", $second / 3600, $second / 60 % 60, $second % 60));
      print map({ $_ % 2 ? $values{$parts[$_]} : $parts[$_] } 0 .. $#parts), "\n";
    }' >format.log
  local arguments=(replay format.log --robots blog.txt --trusted-proxies 10.0.0.0/8 "${@:5}")
  "$binary" "${arguments[@]}" --format json | grep '"unparsed":0,' >/dev/null || exit_with_error "$1: unparsed lines"
  time_command "\`replay\`, $1" 500000 "${arguments[@]}"
}
request='[17/May/2026:<time> +0000] "GET <path> HTTP/1.1" 200 <size> "-" "<agent>"'
request_id=5f0c6a52-8e0d-4b7a-9c53-0d1f6b7e2a94
time_log_format 'combined, with X-Forwarded-For' '' ' ' "10.0.0.1 - - $request \"<client>\""
time_log_format '`--log-format`' '' ' ' "<client> - - $request 0.003" --log-format \
  '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time'
time_log_format 'robotgate, combined' '' ' ' "<client> - - $request kind=crawler crawler=\"GPTBot\" action=allow request_id=$request_id host=\"a.example\""
time_log_format 'robotgate, JSON' '' ' ' '{"time":"2026-05-17T<time>.123Z","request_id":"'$request_id'","client":"<client>","host":"a.example","method":"GET","target":"<path>","protocol":"HTTP/1.1","status":200,"bytes":<size>,"duration_ms":3,"referer":"","user_agent":"<agent>","site":"a","kind":"crawler","crawler":"GPTBot","action":"allow"}'
time_log_format 'nginx JSON' '' ' ' '{"time_iso8601":"2026-05-17T<time>+00:00","remote_addr":"10.0.0.1","remote_user":"","host":"a.example","request":"GET <path> HTTP/1.1","status":"200","body_bytes_sent":"<size>","request_time":"0.003","http_referer":"","http_user_agent":"<agent>","http_x_forwarded_for":"<client>"}'
time_log_format Caddy '' ' ' '{"level":"info","ts":<epoch>.123456,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"<client>","remote_port":"4711","client_ip":"<client>","proto":"HTTP/2.0","method":"GET","host":"a.example","uri":"<path>","headers":{"User-Agent":["<agent>"],"Accept":["*/*"],"Accept-Encoding":["gzip, br"]}},"bytes_read":0,"user_id":"","duration":0.003,"size":<size>,"status":200,"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html"]}}'
time_log_format 'Traefik JSON' '' ' ' '{"ClientAddr":"<client>:4711","ClientHost":"<client>","ClientPort":"4711","ClientUsername":"-","DownstreamContentSize":<size>,"DownstreamStatus":200,"Duration":3000000,"RequestHost":"a.example","RequestMethod":"GET","RequestPath":"<path>","RequestProtocol":"HTTP/1.1","RouterName":"web@file","StartUTC":"2026-05-17T<time>.123456789Z","level":"info","msg":"","request_User-Agent":"<agent>","time":"2026-05-17T<time>Z"}'
time_log_format Envoy '' ' ' '[2026-05-17T<time>.123Z] "GET <path> HTTP/2" 200 - 0 <size> 3 2 "<client>" "<agent>" "'$request_id'" "a.example" "10.0.0.2:80"'
time_log_format 'AWS ALB' '' ' ' 'h2 2026-05-17T<time>.123456Z app/web/0123456789abcdef <client>:4711 10.0.0.2:80 0.000 0.003 0.000 200 200 34 <size> "GET https://a.example:443<path> HTTP/2.0" "<agent>" TLS_AES_128_GCM_SHA256 TLSv1.3 arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/web/0123456789abcdef "Root=1-'$request_id'" "a.example" "-" 0 2026-05-17T<time>.120000Z "forward" "-" "-" "10.0.0.2:80" "200" "-" "-"'
time_log_format CloudFront '#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version' %20 \
  "$(tr ' ' '\t' <<<"2026-05-17 <time> AMS1-C1 <size> <client> GET d1.cloudfront.net <path> 200 - <agent> - - Miss $request_id a.example https 34 0.003 - TLSv1.3 TLS_AES_128_GCM_SHA256 Miss HTTP/2.0")"
time_log_format IIS '#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken' + \
  '2026-05-17 <time> 10.0.0.2 GET <path> - 443 - <client> <agent> - 200 0 0 3'
time_log_format 'Cloudflare Logpush' '' ' ' '{"ClientIP":"<client>","ClientRequestHost":"a.example","ClientRequestMethod":"GET","ClientRequestReferer":"","ClientRequestURI":"<path>","ClientRequestUserAgent":"<agent>","EdgeEndTimestamp":<epoch>126000000,"EdgeResponseBytes":<size>,"EdgeResponseStatus":200,"EdgeStartTimestamp":<epoch>123000000,"RayID":"0123456789abcdef"}'
time_log_format 'Docker json-file' '' ' ' '{"log":"<client> - - '"${request//\"/\\\"}"'\n","stream":"stdout","time":"2026-05-17T<time>.123456789Z"}'
awk 'BEGIN {
  print "User-agent: *"
  for (i = 0; size < 511900; i++) {
    rule = sprintf(i % 2 ? "Disallow: /shop/%x/item-%d/" : "Disallow: /*/%x/*?sort=%d", i * 40503 % 65521, i)
    size += length(rule) + 1
    print rule
  }
}' >large.txt
time_command '`check`, 61 rules' '' check robots.txt
time_command '`check`, 500 KiB, half with wildcards' '' check large.txt

# The first 1,000 distinct text files that pass validation.
printf 'listen: %s\nsites:\n' $proxy >robotgate.yaml
sites=0
while ((sites < 1000)) && read -r _ file; do
  { grep -qI . "$file" && "$binary" check "$file" &>/dev/null; } || continue
  cp "$file" $((++sites)).txt
  echo "  - { hosts: [s$sites.test], upstream: 'http://$upstream', robots: $sites.txt }" >>robotgate.yaml
done < <(find "$corpus" -type f -exec sha1sum {} + | sort -uk 1,1)
((sites == 1000)) || exit_with_error "ROBOTS_CORPUS has only $sites usable files"
started_at=$EPOCHREALTIME
start_server
elapsed=$(format_number %.0f "($EPOCHREALTIME - $started_at) * 1000")
echo "| starting 1,000 sites | $elapsed | |"

printf '\n| resident memory | MB |\n|---|--:|\n'
echo "| one site, idle | $idle |"
echo "| one site, with every table full | $full |"
echo "| one site, after challenging 1 and 10 million addresses | ${challenge_memory[0]}, ${challenge_memory[1]} |"
echo "| 1,000 sites, idle | $(read_resident_mb) |"
stop_server
