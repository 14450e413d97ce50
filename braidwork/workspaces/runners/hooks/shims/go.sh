[ "$1" = test ] || exec go "$@"
for word; do
    case ${word%%=*} in -json | --json | -c | -C | -list | -fuzz) exec go "$@" ;; esac
done
shift
begin
copy_output go test -v ${only:+"-run=$only"} "$@"
if keep_going && grep -q -e '--- FAIL: ' "$report"; then
    grep -Eq '^FAIL.*\[(build|setup) failed]' "$report" || status=0
fi
exit "$status"
