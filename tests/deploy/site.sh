# shellcheck shell=bash
# What the deployment tests share: a small site, and ways to judge it.

step() {
    echo "== $*"
}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# same WHAT EXPECTED ACTUAL
same() {
    [ "$2" = "$3" ] || fail "$1: expected '$2', got '$3'"
}

# contains TEXT PART
contains() {
    [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

# refused PART COMMAND...: the command fails, and says PART.
refused() {
    local output
    if output=$("${@:2}" 2>&1); then
        fail "this should have failed: ${*:2}"
    fi
    contains "$output" "$1"
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 90))
    until "$@"; do
        [ $SECONDS -lt $deadline ] || fail "timed out: $*"
        sleep 0.1
    done
}

# get PATH [CURL OPTION...], from the site at $url.
get() {
    curl --noproxy '*' --silent --show-error --fail --max-time 90 "${@:2}" "$url$1"
}

# write_site DIR CHECKOUT BINARIES: a built checkout. Its one row is random, so the page that shows
# it stays the same only for as long as the database is kept.
write_site() {
    local site=$1 checkout=$2 binaries=$3
    mkdir -p "$site/target/release"
    cp -r "$checkout/examples/demo/db" "$site/db"
    echo 'INSERT INTO tab (x, y) VALUES (1, randomblob(20));' >"$site/db/migrations/2_add_row.sql"
    for name in demo-home demo-echo demo-null; do
        strip -o "$site/target/release/$name" "$binaries/$name"
    done
    cp "$site/target/release/demo-home" "$site/front"
    mkdir -p "$site/templates/errors" "$site/static/mon été"
    echo '{% include "errors/title.html" %}: {{ status }}' >"$site/templates/error.html"
    echo -n '{{ vars.title }}' >"$site/templates/errors/title.html"
    echo 'first' >"$site/static/mon été/a.txt"
    echo 'hidden' >"$site/static/.env"
    cat >"$site/casemate.toml" <<'CONFIG'
[[listener]]
address = "127.0.0.1:0"

[database.main]
url = "sqlite:main.db"
migrations = "db/migrations"
procedures = "db/procedures"

# It shows the row.
[service.null]
package = "demo-null"
routes = ["/null"]
grants = ["main.hash_of"]

[service.front]
binary = "front"
routes = ["/"]

[service.assets]
static = "static"
routes = ["/static"]

[error_pages]
default = "error.html"

[vars]
title = "Oops"
CONFIG
}

# start COMMAND...: runs a site in the background, and sets $launcher and $url.
start() {
    local output
    output=$(mktemp)
    "$@" >"$output" 2>&1 &
    launcher=$!
    eventually is_ready "$output"
    url=$(sed -n 's/.*ready on \(http:[^ ,]*\).*/\1/p' "$output")
    rm "$output"
}

is_ready() {
    kill -0 "$launcher" 2>/dev/null || fail "the site did not start: $(cat "$1")"
    grep -q 'ready on http' "$1"
}

stop() {
    kill "$launcher"
    wait "$launcher" || fail "the site stopped with status $?"
    launcher=''
}

# serves COMMAND...: the command runs the site of write_site.
serves() {
    start "$@"
    contains "$(get '/null?id=1')" 'QRY 1 1 '
    same "the static file" first "$(static_file)"
    same "the error page" "Oops: 404" "$(error_page)"
    stop
}

static_file() {
    get /static/mon%20%C3%A9t%C3%A9/a.txt
}

error_page() {
    get /static/.env --no-fail --header 'Accept: text/html'
}
