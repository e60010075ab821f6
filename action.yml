name: cuready release gate
description: Fails if a wheel, library or program lacks code for a GPU that it should run on. Needs no GPU.

inputs:
  files:
    description: What to scan, one to a line. Patterns such as dist/*.whl are expanded.
    required: true
  gpus:
    description: The GPUs that it must run on, by name or compute capability, with commas or lines between them.
  driver:
    description: The oldest driver that it must run under, such as 535.
  require:
    description: The worst verdict to accept, native or jit.
  baseline:
    description: An earlier build, such as pypi:NAME. No GPU may be served worse than by that.
  ignore:
    description: Patterns of libraries to leave out, one to a line.

runs:
  using: composite
  steps:
    - id: source
      name: Look for cuready
      shell: bash
      run: |
        command -v cuready && exit
        cd "$GITHUB_ACTION_PATH"
        digest=$(find Cargo.* crates -type f -print0 | sort -z | xargs -0 cat | sha256sum | cut -c-32)
        echo "digest=$digest" >>"$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/cuready/bin" >>"$GITHUB_PATH"
    - id: cache
      if: steps.source.outputs.digest
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/cuready
        key: cuready-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}
    - name: Build cuready
      if: steps.source.outputs.digest && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --root "$RUNNER_TEMP/cuready" --path "$GITHUB_ACTION_PATH/crates/cuready"
    - name: Scan
      shell: bash
      env:
        GATE_FILES: ${{ inputs.files }}
        GATE_GPUS: ${{ inputs.gpus }}
        GATE_DRIVER: ${{ inputs.driver }}
        GATE_REQUIRE: ${{ inputs.require }}
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_IGNORE: ${{ inputs.ignore }}
      run: bash "$GITHUB_ACTION_PATH/packaging/gate"
