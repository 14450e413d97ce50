# A recipe such as `PYTHONPATH=src pytest` drops the hooks.
case ":$PYTHONPATH:" in
*":$folder/python:"*) ;;
*) export PYTHONPATH="$folder/python${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec "$program" "$@"
