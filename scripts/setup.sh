# Shared by scripts/demo and scripts/test, which run it from the top of the checkout. Keep to bash 3.2, for macOS.
# shellcheck shell=bash

venv=$PWD/.venv

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf '%s: %s\n' "$0" "$*" >&2; exit 1; }
on_mac() { [ "$(uname)" = Darwin ]; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    fail "there is no sudo here, so run this as root: $*"
  fi
}

is_present() {
  local name
  for name in ${1//|/ }; do
    case $name in
      /*) compgen -G "$name" >/dev/null && return ;;
      *) { command -v "$name" || compgen -c "$name-" | grep -E -e '-[0-9]+$'; } >/dev/null && return ;;
    esac
  done
  return 1
}

first_in_apt() {
  local choice
  for choice in ${1//|/ }; do
    apt-cache policy "${choice%%,*}" | grep 'Candidate: [0-9]' >/dev/null && break
  done
  echo "$choice"
}

# Takes a Debian entry and a Fedora entry for each thing that is wanted.
install_packages() {
  local debian=() fedora=() names=() entry
  while [ $# -gt 0 ]; do
    [ "$1" = - ] || debian+=("$1")
    [ "$2" = - ] || fedora+=("$2")
    shift 2
  done
  if command -v apt-get >/dev/null; then
    [ ${#debian[@]} -gt 0 ] || return 0
    say "Installing ${debian[*]}"
    as_root apt-get -qq update
    for entry in "${debian[@]}"; do names+=("$(LC_ALL=C first_in_apt "$entry")"); done
    # shellcheck disable=SC2068 # an entry may hold several names
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends ${names[@]//,/ } >/dev/null
  elif command -v dnf >/dev/null; then
    [ ${#fedora[@]} -gt 0 ] || return 0
    say "Installing ${fedora[*]}"
    # shellcheck disable=SC2068
    as_root dnf -qy --setopt=install_weak_deps=False install ${fedora[@]//,/ }
  elif [ ${#debian[@]} -gt 0 ]; then
    fail "install this system's packages for the following, then run this again: ${debian[*]}"
  fi
}

# Takes "demo", "test" or "all", each of which includes those before it.
install_system_tools() {
  on_mac && return
  local missing=() purpose commands debian fedora
  while read -r purpose commands debian fedora; do
    case $purpose,$1 in
      demo,* | test,test | test,all | all,all) is_present "$commands" || missing+=("$debian" "$fedora") ;;
    esac
  done <scripts/system-packages.txt
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

# Takes a command that only wide tests need. A slice of them installs no more than it comes to use.
install_tool() {
  local purpose commands debian fedora
  while read -r purpose commands debian fedora; do
    [ "$purpose $commands" != "all $1" ] || install_packages "$debian" "$fedora" </dev/null
  done <scripts/system-packages.txt
}

install_python() {
  if on_mac; then
    xcode-select -p >/dev/null 2>&1 || fail "run 'xcode-select --install' for the compiler, lldb and Python, then this again"
  elif ! python3 -c 'import ensurepip' 2>/dev/null; then
    install_packages python3,python3-venv,ca-certificates python3
  fi
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 9))' || fail "put a python3 of version 3.9 or later first on PATH"
}

# Takes pip's arguments. They are installed again only when pyproject.toml has changed.
install_in_venv() {
  # A venv records its own path, so one that came along with a copied checkout would run the original's code.
  if [ "$(cat "$venv/checkout" 2>/dev/null)" != "$PWD" ] || [ ! -x "$venv/bin/python" ]; then
    say "Making .venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install -q 'pip>=22.3' # Xcode's is too old for an editable install, and for the tests
    echo "$PWD" >"$venv/checkout"
  fi
  local stamp
  stamp=$venv/installed-$({ echo "$@"; cat pyproject.toml; } | cksum | cut -d ' ' -f 1)
  if [ ! -e "$stamp" ]; then
    say "Installing $* into .venv"
    "$venv/bin/python" -m pip install -q "$@"
    touch "$stamp"
  fi
  "$venv/bin/python" -m compileall -q dbgplugin # as pip does for any install but an editable one
}
