# A container's entry point. It starts the job under the relay, and reports an out-of-memory kill, which an
# engine may miss. Arguments: the relay's ports, then the command. The relay runs it again, with `-` as ports.
ports=$1
shift
export ROUNDTABLE_IMAGE_PATH="$PATH"  # for an agent's login shell, which resets PATH
if [ "$ports" != - ]; then
    command -v python3 >/dev/null && exec python3 -BEsS "${0%/*}/relay.py" "$ports" /bin/sh "$0" - "$@"
    # With no Python there is no relay: the job has no connections, and its output follows this mark as it is.
    printf %s -
    exec <"${0%/*}/stdin"
fi
(exec "$@")
status=$?
for counts in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ $status != 0 ] && [ -r $counts ] && while read -r name count; do
        [ "$name" = oom_kill ] && [ "$count" != 0 ] && echo "$ROUNDTABLE_OUT_OF_MEMORY" >&2
    done <$counts
done
exit $status
