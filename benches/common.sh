# Sourced by the benchmark scripts. It starts the upstream, and changes to a temporary directory.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C.UTF-8 no_proxy=127.0.0.1

binary=$(realpath "${1:?usage: $0 BINARY}")
port=${FIRST_PORT:-11810}
proxy=127.0.0.1:$port upstream=127.0.0.1:$((port + 1)) syslog=127.0.0.1:$((port + 2))
store_port=$((port + 3)) admin=127.0.0.1:$((port + 4))
seconds=2
browser='Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36'
crawler='Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)'
google='Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)'

work_directory=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work_directory"' EXIT
cd "$work_directory"
export STATE_DIRECTORY=$work_directory/state
taskset -pc 1 $$ >/dev/null

exit_with_error() { echo "$0: $*" >&2; exit 1; }
format_number() { awk "BEGIN { printf \"$1\", $2 }"; }
# Reads stat, because per-task schedstat omits threads that have exited.
read_cpu_ns() { awk -v hz="$(getconf CLK_TCK)" '{ printf "%.0f", ($14 + $15) * 1e9 / hz }' /proc/"$pid"/stat; }
read_resident_mb() { awk '/VmRSS/ { printf "%.0f", $2 * 1024 / 1e6 }' /proc/"$pid"/status; }

# start_server: serves robotgate.yaml, and returns when it is ready.
start_server() {
  : >stderr
  taskset -c 0 "$binary" serve --config robotgate.yaml >events 2>stderr &
  pid=$!
  for _ in {1..2000}; do
    if grep -q 'ready$' stderr; then return; fi
    kill -0 $pid 2>/dev/null || break
    sleep 0.01
  done
  exit_with_error "robotgate did not start: $(tail -n 5 stderr)"
}

stop_server() { kill $pid; wait $pid; rm -rf events "$STATE_DIRECTORY"; }

# serve_site SITE_KEYS [TOP_LEVEL_KEY...]: starts one site, on plain HTTP unless a key says otherwise.
serve_site() {
  {
    echo "sites: [{ hosts: [127.0.0.1], upstream: 'http://$upstream', robots: robots.txt, $1 }]"
    printf '%s\n' 'threads: 1' 'trusted_proxies: [127.0.0.1]' "${@:2}"
    [[ $* == *"listen: '$proxy'"* ]] || echo "listen: $proxy"
  } >robotgate.yaml
  start_server
}

# run_load NAME STATUSES PATH AGENT [HEADER...]: loads the running server, stops it, and sets `result`
# to its CPU µs for each request. It fails if a response status does not match STATUSES.
run_load() {
  local before requests error_count dropped headers=(-H "User-Agent: $4") header
  for header in "${@:5}"; do headers+=(-H "$header"); done
  before=$(read_cpu_ns)
  if [[ $1 == *HTTP/2* ]]; then
    read -r requests error_count < <(h2load -D $seconds -c 8 -m 4 "${headers[@]}" "https://$proxy$3" |
      awk '/^status codes/ { print $3, $5 + $7 + $9 }')
  else
    read -r requests error_count < <(wrk -t 1 -c 32 -d $seconds -s load.lua "${headers[@]}" \
      "http://$proxy" -- "$3" "$2" | tail -n 1)
  fi
  ((requests > 0 && error_count == 0)) || exit_with_error "$1: $error_count of $requests responses had an unexpected status"
  # Includes the CPU time that a sink spends draining its queue after the load ends.
  local now previous=$before
  for _ in {1..100}; do
    now=$(read_cpu_ns)
    ((now > previous)) || break
    previous=$now
    sleep 0.1
  done
  stop_server
  dropped=$(grep -oE '[0-9]+ events could not be delivered' stderr || true)
  result=$(format_number %.1f "($now - $before) / $requests / 1000")${dropped:+ ($dropped)}
}

# run_command NAME COMMAND...: sets `best` to the µs of the fastest of three runs.
run_command() {
  local started_at elapsed
  best=$((1 << 62))
  for _ in 1 2 3; do
    started_at=${EPOCHREALTIME/./}
    taskset -c 0 "$binary" "${@:2}" <"${input:-/dev/null}" >/dev/null 2>stderr ||
      exit_with_error "$1: $(tail -n 5 stderr)"
    elapsed=$((${EPOCHREALTIME/./} - started_at))
    best=$((elapsed < best ? elapsed : best))
  done
}

cat >load.lua <<'LUA'
-- Requests 20,000 URLs under a path from 1,000 addresses, and counts the unexpected responses.
local requests, sent, expected, threads = {}, 0, nil, {}
error_count = 0
function setup(thread) table.insert(threads, thread) end
function init(args)
  expected = args[2]
  for i = 1, 20000 do
    wrk.headers["X-Forwarded-For"] = string.format("198.18.%d.%d", i % 1000 / 250, i % 250)
    wrk.headers["X-Forwarded-Uri"] = wrk.headers["X-Forwarded-Host"] and args[1] .. i
    requests[i] = wrk.format("GET", args[1] .. i)
  end
end
function request() sent = sent + 1; return requests[sent % #requests + 1] end
function response(status) if not expected:find(status) then error_count = error_count + 1 end end
function done(run)
  local errors = run.errors.connect + run.errors.read + run.errors.write + run.errors.timeout
  print(run.requests, threads[1]:get("error_count") + errors)
end
LUA

# Mock upstream and Splunk endpoint.
cat >nginx.conf <<NGINX
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  $(printf '%s_temp_path tmp; ' client_body proxy fastcgi uwsgi scgi)
  access_log off; keepalive_requests 100000000; client_max_body_size 0; sendfile on;
  server {
    listen $upstream; root .;
    location / { return 200 '{"text":"Success","code":0}'; }
    location /large { try_files /large.html =404; }
  }
}
NGINX
nginx -e stderr -p "$work_directory" -c nginx.conf &
