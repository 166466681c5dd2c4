# shellcheck shell=bash
# Makes conda-forge environments in the user's cache folder. Sourced by ./run.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/linegate

say() { printf '\n==> %s\n' "$*" >&2; }
die() {
  printf '%s\n' "$*" >&2
  exit 2
}

download_micromamba() {
  local machine url
  machine=$(uname -m)
  url=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-${machine/x86_64/64}
  say "Getting micromamba from its makers"
  mkdir -p "$cache/bin"
  curl --fail --location --progress-bar --output "$cache/bin/download" "$url" ||
    die "micromamba could not be downloaded. Install micromamba, mamba or conda, and run this again."
  [[ $(curl --fail --location --silent "$url.sha256" | cut -c1-64) == "$(sha256sum <"$cache/bin/download" | cut -c1-64)" ]] ||
    die "The download of micromamba does not match its published checksum, and was not used."
  chmod +x "$cache/bin/download"
  mv "$cache/bin/download" "$cache/bin/micromamba"
}

find_package_manager() {
  local candidate
  for candidate in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}" "$cache/bin/micromamba"; do
    type -P "$candidate" && return
  done
  download_micromamba
  echo "$cache/bin/micromamba"
}

# provide PREFIX FILE...: installs what environment.yml and requirements.txt files list, unless PREFIX has had it.
provide() (
  local prefix=$1 file manager stamp action=install specs=() requirements=()
  shift
  for file in "$@"; do
    [[ -f $file ]] || continue
    if [[ $file == *.txt ]]; then
      requirements+=(--requirement "$file")
    else
      mapfile -t -O "${#specs[@]}" specs < <(sed -n 's/^ *- \([^ #]*\).*/\1/p' "$file")
    fi
  done
  stamp=$prefix/.provided-$(cat "$@" 2>/dev/null | sha256sum | cut -c1-16 || true)
  [[ -e $stamp ]] && return

  say "Installing packages into $prefix"
  manager=$(find_package_manager) || exit 2
  [[ -d $prefix/conda-meta ]] || action=create
  [[ ${specs[*]} == *python=* ]] || specs+=(python=3.13)
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} "$manager" "$action" --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "${specs[@]}" pip >&2 || die "The packages could not be installed."
  if ((${#requirements[@]})); then
    "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "${requirements[@]}"
  fi
  touch "$stamp"
)

# enter_environment [FILE...]: puts the project's own tools, with those that the files add, first on PATH.
enter_environment() {
  provide "$cache/env" environment.yml "$@"
  export CONDA_PREFIX=$cache/env PATH=$cache/env/bin:$PATH PYTHONNOUSERSITE=1
  export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros
  unset PYTHONHOME PYTHONPATH
}
