# Packs the programs for a machine that has none of their libraries, and unpacks them there. Sourced
# by ./dev, which sets $root and defines say, die and refuse.

most_bundle_bytes=50000000

# The programs load modules that are built elsewhere, and the two share these headers.
interface_digest() (
  cd "$root"
  export LC_ALL=C
  cat base/include/base/module.h lib/device/*.h workers/nn/*.h workers/schema/doc.h | cksum
)

# make_bundle BUILD_FOLDER FILE
make_bundle() {
  local programs=("$1/bin/peertrain" "$1/bin/peertrain-launch") file=$2 stage=$2.d
  rm -rf "$stage"
  mkdir -p "$stage"/{bin,lib/runtime}
  cp "${programs[@]}" "$stage/bin/"
  cp "$root"/{LICENSE,NOTICE.md,tests/gpu_check/run} "$stage/"
  interface_digest >"$stage/interface"

  local needs name arrow path
  needs=$(ldd "${programs[@]}")
  while read -r name arrow path; do
    [[ $arrow == "=>" ]] || continue
    path=${path% (0x*}
    [[ -f $path ]] || die "the programs need $name, which cannot be found"
    case ${name%%.so*} in
      # glibc works only as a whole, with its own dynamic linker.
      *ld-linux* | libc | libm | libmvec | libdl | libpthread | librt | libresolv | libutil) ;;
      libstdc++ | libgcc_s) cp -fL "$path" "$stage/lib/runtime/$name" ;;
      *) cp -fL "$path" "$stage/lib/$name" ;;
    esac
  done <<<"$needs"

  (cd "$stage" && cmake -E tar czf "$file" -- *)
  rm -rf "$stage"
  local bytes
  bytes=$(wc -c <"$file")
  if ((bytes >= most_bundle_bytes)); then
    rm "$file"
    die "the bundle came to $bytes bytes, and must be under $most_bundle_bytes: build for Release"
  fi
  say "made $file, of $((bytes / 1000000)) MB, for $(uname -m) with $(getconf GNU_LIBC_VERSION) or later"
  say "copy it and these sources to the GPU's machine, and run: ./dev gpu-check --bundle FILE"
}

# unpack_bundle FILE FOLDER
unpack_bundle() {
  local file=$1 folder=$2 problem
  [[ -f $file && -r $file ]] || refuse "cannot read the bundle $file: check the path"
  rm -rf "$folder"
  mkdir -p "$folder"
  (cd "$folder" && cmake -E tar xf "$file" >/dev/null 2>&1) && [[ -f $folder/interface ]] ||
    refuse "$file is not a whole bundle: make one with ./dev gpu-bundle, and copy it again"
  [[ $(<"$folder/interface") == "$(interface_digest)" ]] ||
    refuse "$file was made from other sources: make it again from these, with ./dev gpu-bundle"
  problem=$("$folder/run" peertrain --version 2>&1) ||
    refuse "the bundle's programs do not start here (${problem%%$'\n'*}): make it on a machine of" \
      "this architecture whose glibc is no newer"
}
