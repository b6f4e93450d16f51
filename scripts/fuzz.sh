# Builds and runs the libFuzzer targets of tests/fuzz. Sourced by ./dev.

# Call use_toolchain first. With conda-forge's, Clang would not match the libraries.
can_fuzz() { [[ $toolchain == system ]] && have clang++; }

# fuzz_target FOLDER NAME SECONDS
fuzz_target() {
  local folder=$1 name=$2
  mkdir -p "$folder/corpus/$name"
  # Recording every allocation's stack is slow. Running a failing input by hand shows it.
  if ! ASAN_OPTIONS=malloc_context_size=0 "$folder/bin/$name" -max_total_time="$3" \
    -timeout=20 -print_funcs=0 -artifact_prefix="$folder/$name-" "$folder/corpus/$name" \
    2>"$folder/$name.log"; then
    tail -n 100 "$folder/$name.log" >&2
    die "$name failed; to see it again, run $folder/bin/$name on the file that it names"
  fi
  say "$name: $(tail -n 1 "$folder/$name.log")"
}

# fuzz SECONDS: runs each target for that long, one on each core. Its corpus stays for the next time.
fuzz() {
  local folder=$build-fuzz sources=(tests/fuzz/*_fuzzer.cc) cores first source pid pids failed=0
  CC=clang CXX=clang++ configure "$folder" -DPEERTRAIN_SANITIZE=fuzzer-no-link,address,undefined \
    -DPEERTRAIN_BUILD_TRAINER=ON -DCMAKE_CXX_FLAGS_RELEASE="-O1 -gline-tables-only -DNDEBUG"
  cmake --build "$folder" --target fuzzers
  cores=$(nproc)
  for ((first = 0; first < ${#sources[@]} && !failed; first += cores)); do
    pids=()
    for source in "${sources[@]:first:cores}"; do
      fuzz_target "$folder" "$(basename "$source" .cc)" "$1" &
      pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid" || failed=1; done
  done
  return "$failed"
}
