for word; do
    case ${word%%=*} in
    --output-junit | -N | --show-only | -S | --build-and-test | --version | --help*) exec ctest "$@" ;;
    esac
done
ctest --help | grep -q -e --output-junit || exec ctest "$@" # it is new in 3.21
begin
ctest "$@" --output-junit "$report" ${only:+-R "$only"}
status=$?
[ -s "$report" ] || rm "$report" # it found no tests
if keep_going && grep -qs '<failure' "$report"; then
    grep -q 'Unable to find executable' "$report" || status=0
fi
exit "$status"
