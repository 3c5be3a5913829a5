# Usage: sh foreign_core.sh END COMMAND...
# Runs an emulated JVM in this folder, takes its thread dump, and ends it with a core: by sending the line END, or
# SIGABRT for "abort", or for "hung", which takes no dump. It also runs in the emulated machine, which has only busybox.
# shellcheck shell=sh

end=$1
shift
# shellcheck disable=SC3045
ulimit -c unlimited
mkfifo orders
: >threads.txt
"$@" <orders >threads.txt 2>&1 &
jvm=$!
exec 3>orders
rm orders

wait_for() {
  until grep -q "$1" threads.txt; do
    kill -0 $jvm || exit 1
    sleep 0.3
  done
}

# Emulated threads may still be on their way when READY is printed.
wait_until_idle() {
  quiet=0
  while [ $quiet -lt 3 ]; do
    if grep -qs '^State:.[RD]' /proc/$jvm/task/*/status; then quiet=0; else quiet=$((quiet + 1)); fi
    sleep 0.2
  done
}

wait_for READY
if [ "$end" != hung ]; then
  wait_until_idle
  kill -QUIT $jvm
  wait_for ^Heap
fi
if [ "$end" = abort ] || [ "$end" = hung ]; then kill -ABRT $jvm; else echo "$end" >&3; fi
wait $jvm
exit 0
