#!/bin/sh
# Stands in for `go`, `cargo` or `node` on the PATH of a test command, and starts the real program.
# It uses only the shell's built-in commands, since the PATH may hold nothing else.
folder=${0%/*} name=${0##*/}
hooks=${folder%/wrappers/*} program=$name

rest=:$PATH:
while case $rest in *":$folder:"*) true ;; *) false ;; esac; do
  rest=${rest%%":$folder:"*}:${rest#*":$folder:"}
done
rest=${rest#:}
PATH=${rest%:}

if [ "$1" = --wrapping ]; then # the command named the program by its path
  program=$2
  shift 2
fi

if [ "$ROUNDTABLE_IN_RUNNER" = "$hooks" ]; then # a test started it, so it is no part of the suite
  :
elif [ "$name" = node ]; then
  case $NODE_OPTIONS in
    *"$ROUNDTABLE_NODE_OPTION"*) ;;
    *) export NODE_OPTIONS="$NODE_OPTIONS $ROUNDTABLE_NODE_OPTION" ;;
  esac
  case " $* $NODE_OPTIONS" in
    *" --test-reporter"*) ;;
    *" --test "*)
      if "$program" --test-reporter=spec --version >/dev/null 2>&1; then # since Node.js 18.15
        export ROUNDTABLE_IN_RUNNER="$hooks"
        set -- --test-reporter=spec --test-reporter-destination=stdout \
          --test-reporter="$hooks/node/node_test_reporter.cjs" --test-reporter-destination=stderr "$@"
      fi ;;
  esac
elif command -v "$program" >/dev/null; then
  case " $* " in *" test "* | *" t "*)
    for python in "$ROUNDTABLE_PYTHON" python3; do # a container has only its own
      command -v "$python" >/dev/null && exec "$python" -BES "$hooks/${name}_test.py" "$program" "$@"
    done ;;
  esac
fi
exec "$program" "$@"
