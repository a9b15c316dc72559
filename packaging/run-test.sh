#!/bin/sh
# usage: sh run-test.sh GPUMEM TRACE [CHECK...] record [OPTION...] -- COMMAND...
# One test of gpumem_add_test(). Exit status 77 tells CTest that it was skipped.
gpumem=$1 trace=$2
shift 2

record() {
    until [ "$1" = record ]; do shift; done
    shift
    # To -o, a % starts a field.
    "$gpumem" record -o "$(printf %s "$trace" | sed 's/%/%%/g')" "$@"
}

report() {
    checks=yes
    for word; do
        shift
        [ "$word" != record ] || checks=
        [ -z "$checks" ] || set -- "$@" "$word"
    done
    "$gpumem" report "$trace" "$@"
}

"$gpumem" doctor --driver
case $? in
0) ;;
3) exit 77 ;;
*) exit 2 ;;
esac

# The last run's trace must never be judged in place of this one's.
mkdir -p "${trace%/*}" && rm -f "$trace" || exit 3
record "$@"
recorded=$?
[ $recorded != 77 ] || exit 77
report "$@" && exit $recorded
