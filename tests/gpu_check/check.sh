# ./dev gpu-check. Sourced by ./dev, which sets $root, $build and $called_from, and defines say, die,
# refuse and usage_error. It installs nothing and uses no network.

# logged FILE COMMAND...: shows the command's output only if it fails.
logged() {
  local log=$1
  shift
  "$@" >"$log" 2>&1 || {
    cat "$log" >&2
    return 1
  }
}

# build_standalone FOLDER [CMAKE OPTION...]
build_standalone() {
  local folder=$1 generator=()
  shift
  if [[ ! -f $folder/CMakeCache.txt ]] && ! have make; then generator=(-G Ninja); fi
  mkdir -p "$folder"
  logged "$folder/configure.log" \
    cmake -S "$root/tests/gpu_check/standalone" -B "$folder" "${generator[@]}" "$@" ||
    refuse "this machine cannot build the check: see CMake's message above"
  logged "$folder/build.log" cmake --build "$folder" || die "the check does not compile"
}

# summary_value FOLDER KEY
summary_value() {
  sed -n "s/.*\"$2\": *\"\{0,1\}\([^\",}]*\).*/\1/p" "$1/summary.json"
}

# train_with_bundle BUNDLE_FOLDER WORKERS OUTPUT [OVERRIDE...]
train_with_bundle() {
  local bundle=$1 workers=$2 output=$3 sample=$root/examples/sample
  shift 3
  # With no Python in reach, every machine tokenizes by the built-in rules.
  env -u PEERTRAIN_PYTHON PATH="$bundle/bin" "$bundle/run" peertrain-launch \
    --workers "$workers" --threads 1 --gpus all "$sample/config.cfg" --output "$output" \
    --paths.train "$sample/train.spacy" --paths.dev "$sample/dev.spacy" \
    --overwrite --batches-per-update 2 "$@" || die "the trainer failed on $workers workers"
}

# check_trainer BUNDLE_FOLDER OUTPUT [--tiny]
check_trainer() {
  local bundle=$1 output=$2 workers sizes
  if (($# > 2)); then
    sizes=(--vars.width 8 --components.ner.model.hidden_width 8
      --training.batcher.size 50 --training.max_steps 8 --training.eval_frequency 8)
  else
    sizes=(--vars.width 96 --components.tok2vec.model.encode.depth 4
      --components.ner.model.hidden_width 64
      --training.batcher.size 1000 --training.max_steps 2000 --training.eval_frequency 1000)
  fi
  say "peertrain doctor"
  "$bundle/run" peertrain doctor || die "peertrain doctor found a problem"

  rm -rf "$output"
  mkdir -p "$output"
  for workers in 1 2; do
    say "training on examples/sample, which is synthetic, with --workers $workers"
    train_with_bundle "$bundle" "$workers" "$output/$workers" "${sizes[@]}"
  done

  printf '\nThe real trainer, at 2 batches per update'
  if grep -q '"device": *"[^"]*Emulated' "$output/1/summary.json"; then
    printf ' (EMULATED: the speeds mean nothing)'
  fi
  printf '\n  %7s %10s  %s\n' workers words/s params_sha256
  local speed digests=()
  for workers in 1 2; do
    speed=$(summary_value "$output/$workers" train_words_per_second)
    digests+=("$(summary_value "$output/$workers" params_sha256)")
    printf '  %7d %10s  %s\n' "$workers" "${speed%.*}" "${digests[-1]}"
  done
  [[ -n ${digests[0]} && ${digests[0]} == "${digests[1]}" ]] ||
    die "one worker and two gave different parameters"
  echo "One worker and two gave the same parameters."
}

dev_gpu_check() {
  local bundle="" tiny=() folder=$build/gpu-check
  while (($# > 0)); do
    case $1 in
      --tiny) tiny=(--tiny) ;;
      --bundle)
        [[ -n ${2:-} ]] || usage_error "--bundle takes the file that ./dev gpu-bundle made"
        bundle=$(cd "$called_from" && realpath -m -- "$2")
        shift
        ;;
      *) usage_error "gpu-check takes only --bundle FILE and --tiny, not '$1'" ;;
    esac
    shift
  done
  have cmake || refuse "there is no cmake in PATH: install CMake 3.22 or later"
  have make || have ninja || refuse "there is neither make nor ninja in PATH: install one"
  if [[ -n $bundle ]]; then unpack_bundle "$bundle" "$folder/bundle"; fi

  local architectures
  build_standalone "$folder/probe"
  architectures=$("$folder/probe/bin/gpu_probe")
  architectures=$(sort -nu <<<"$architectures")
  say "building the check for sm_${architectures//$'\n'/ and sm_} in $folder, which takes minutes"
  build_standalone "$folder/check" -DPEERTRAIN_GPU_ARCHITECTURES="${architectures//$'\n'/;}"

  export PEERTRAIN_MODULE_PATH=${PEERTRAIN_MODULE_PATH:-$folder/check/lib/peertrain}
  "$folder/check/bin/gpu_check" "${tiny[@]}"
  if [[ -n $bundle ]]; then check_trainer "$folder/bundle" "$folder/trained" "${tiny[@]}"; fi
}
