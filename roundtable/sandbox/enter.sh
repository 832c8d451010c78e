# A container's entry point. It starts the job, under the relay if the image has a Python, and reports an
# out-of-memory kill, which an engine may miss. Arguments: the file that holds stdin, then the command.
input=$1
shift
export ROUNDTABLE_IMAGE_PATH="$PATH"  # for an agent's login shell, which resets PATH
if [ "$input" != - ]; then
    exec <"$input"
    command -v python3 >/dev/null && exec python3 -IS "${0%/*}/relay.py" /bin/sh "$0" - "$@"
fi
(exec "$@")
status=$?
for counts in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ $status != 0 ] && [ -r $counts ] && while read -r name count; do
        [ "$name" = oom_kill ] && [ "$count" != 0 ] && echo "$ROUNDTABLE_OUT_OF_MEMORY" >&2
    done <$counts
done
exit $status
