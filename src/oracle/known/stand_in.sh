#!/usr/bin/env bash
# Starts the program of its own name, and tells a test runner to leave out the known failures. JavaScript's runners all
# start through `node`, whatever starts them.
name=${0##*/}
real=$(PATH=${PATH//"${0%/*}:"/} command -v "$name")
mapfile -t titles <<<"${SANDBOX_KNOWN_TITLES:?}"
others="^(?!(.*\\s)?(${SANDBOX_KNOWN_ANY:?}|<root>)\$)"

case "$name ${1##*/} $* " in
node\ jest\ * | node\ jest.js\ * | node\ vitest\ * | node\ vitest.mjs\ *) set -- "$@" -t "$others" ;;
node\ mocha\ * | node\ mocha.js\ *) set -- "$@" --grep "$others" ;;
node\ *\ --test\ *) set -- --test-name-pattern="$others" "$@" ;;
cargo\ *\ test\ * | cargo\ nextest\ *)
    [[ " $* " == *" -- "* ]] || set -- "$@" --
    for title in "${titles[@]}"; do set -- "$@" --skip "${title##* }"; done
    ;;
ctest\ *) set -- "$@" --exclude-regex "^($SANDBOX_KNOWN_ANY)\$" ;;
bats\ *) set -- --filter "${SANDBOX_KNOWN_NONE:?}" "$@" ;;
gradle\ *)
    echo 'allprojects { tasks.withType(Test).configureEach { task -> System.getenv("SANDBOX_KNOWN_NAMES").eachLine {
        task.filter.excludeTestsMatching(it.replace("::", ".") - "()") } } }' >"$0.gradle"
    set -- --init-script "$0.gradle" "$@"
    ;;
esac
exec "$real" "$@"
