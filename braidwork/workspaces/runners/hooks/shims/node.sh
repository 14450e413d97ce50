# A script such as `NODE_OPTIONS=--experimental-vm-modules jest` drops the hook.
case $NODE_OPTIONS in
*"$folder/node/"*) ;;
*) export NODE_OPTIONS="$NODE_OPTIONS --require \"$folder/node/preload.cjs\"" ;;
esac
exec node "$@"
