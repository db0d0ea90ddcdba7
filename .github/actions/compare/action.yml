name: repro compare
description: Run a project's tests on two of its commits, and fail on a regression.

inputs:
  baseline:
    description: The side to compare with. For a pull request, HEAD^1 is the branch that it would be merged into.
    default: git:HEAD^1
  candidate:
    description: The side that may be worse.
    default: .
  command:
    description: What to run on both sides. Quotes group words, and no shell reads it.
    default: pytest
  fail-on:
    description: The verdicts that fail the step. Leave it empty only to report.
    default: reproduced,not_run
  arguments:
    description: More flags for `repro compare`, such as --margin 20%.
    default: ""
  working-directory:
    description: Where the command starts.
    default: .

outputs:
  folder:
    description: The run's public copy, with summary.md, index.html, junit.xml and results.json. It always has a summary.
    value: ${{ steps.compare.outputs.folder }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      name: Install repro
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        LEG: ${{ toJSON(inputs) }} ${{ toJSON(matrix) }}
      # Outside GitHub's own runners, this Python finds its library only through LD_LIBRARY_PATH.
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/repro"
        "$RUNNER_TEMP/repro/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../.."
        echo "libraries=$LD_LIBRARY_PATH" >> "$GITHUB_OUTPUT"
        echo "series=repro-$RUNNER_OS-$GITHUB_JOB-$(sha256sum <<< "$LEG" | cut -c -16)-" >> "$GITHUB_OUTPUT"
    # GitHub gives a pull request the cache of its base branch to read, and keeps what it writes from other branches.
    - id: restore
      uses: actions/cache/restore@v5
      with:
        path: ~/.cache/repro
        key: ${{ steps.install.outputs.series }}
        restore-keys: ${{ steps.install.outputs.series }}
    # The inputs reach the script as variables, so nothing in them is run as shell code.
    - id: compare
      name: Compare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASELINE: ${{ inputs.baseline }}
        CANDIDATE: ${{ inputs.candidate }}
        COMMAND: ${{ inputs.command }}
        FAIL_ON: ${{ inputs.fail-on }}
        ARGUMENTS: ${{ inputs.arguments }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.libraries }}
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/repro-run.XXXXXX")
        echo "folder=$folder.public" >> "$GITHUB_OUTPUT"
        xargs -r printf '%s\0' <<< "$ARGUMENTS -- $COMMAND" > "$folder.words"
        mapfile -d '' words < "$folder.words"
        status=0
        "$RUNNER_TEMP/repro/bin/repro" compare --baseline "$BASELINE" --candidate "$CANDIDATE" --out "$folder" \
          ${FAIL_ON:+--fail-on "$FAIL_ON"} "${words[@]}" || status=$?
        if ! "$RUNNER_TEMP/repro/bin/repro" publish "$folder" --out "$folder.public" > /dev/null; then
          mkdir -p "$folder.public"
          echo "repro ended with exit code $status, and has no report to show. The job's log says why." > "$folder.public/summary.md"
        fi
        cat "$folder.public/summary.md" >> "$GITHUB_STEP_SUMMARY"
        exit "$status"
    # An entry cannot be changed, so its key is made from what it holds. A repository has 10 GB for all of them.
    # Builds hold the working tree, and forks can read the cache: it is not saved if the tree has untracked files.
    - id: trim
      name: Trim the cache
      if: ${{ !cancelled() && steps.compare.outputs.folder }}
      shell: bash
      env:
        LD_LIBRARY_PATH: ${{ steps.install.outputs.libraries }}
      run: |
        if [ -n "$(git ls-files --others --exclude-standard)" ]; then
          echo "The cache is not saved, because the checkout has files that git neither tracks nor ignores."
        elif [ -d ~/.cache/repro ]; then
          [ "$RUNNER_ENVIRONMENT" != github-hosted ] || "$RUNNER_TEMP/repro/bin/repro" clean --keep 9GiB
          echo "contents=$(cd ~/.cache/repro && find . -maxdepth 2 -name '*.json' | sort | sha256sum | cut -c -32)" >> "$GITHUB_OUTPUT"
        fi
    - if: ${{ !cancelled() && steps.trim.outputs.contents && !endsWith(steps.restore.outputs.cache-matched-key, steps.trim.outputs.contents) }}
      uses: actions/cache/save@v5
      with:
        path: ~/.cache/repro
        key: ${{ steps.install.outputs.series }}${{ steps.trim.outputs.contents }}
