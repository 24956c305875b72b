# Sourced by the scripts beside it, which have set $root.

# need_venv run|dev: sets up .venv unless its stamp, written by _setup.py, shows that it is up to date.
need_venv() {
    local stamp="$root/.venv/stamp-$1" python
    if [[ -x $root/.venv/bin/python && -f $stamp && $(<"$stamp") == "$root"$'\n'"$(<"$root/pyproject.toml")" ]]; then
        return
    fi
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null </dev/null; then
            # The standard input and output belong to the command that follows.
            "$python" -I "$root/bin/_setup.py" "$root" "$1" >&2 </dev/null || exit
            return
        fi
    done
    echo "error: Fuseway needs Python 3.11 or later as python3" >&2
    exit 1
}
