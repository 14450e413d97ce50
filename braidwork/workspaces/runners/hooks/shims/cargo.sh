case "$1 $2" in "test "* | +*" test" | -*" test") ;; *) exec cargo "$@" ;; esac
begin

# Quiet output has no names. Without --no-fail-fast, one failure hides the later targets' tests.
separator=-- seen=
for word; do
    shift
    case $word in
    -q | --quiet) continue ;;
    --no-fail-fast) keep_going && continue ;;
    --) separator= ;;
    esac
    set -- "$@" "$word"
    if [ "$word" = test ] && [ -z "$seen" ] && keep_going; then
        seen=1
        set -- "$@" --no-fail-fast
    fi
done
set -f
[ -z "$only" ] || set -- "$@" $separator $only

with_stderr() { cargo "$@" 2>&1; } # which names each target
copy_output with_stderr "$@"
if keep_going && grep -q 'test result: .*FAILED' "$report"; then
    # cargo names each target that failed, and one with no test harness has no result line.
    targets=$(grep -c 'test failed, to rerun' "$report")
    [ "$targets" -gt "$(grep -c 'test result: .*FAILED' "$report")" ] || status=0
fi
exit "$status"
