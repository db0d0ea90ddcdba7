# Copy to .github/workflows/grid.yml in your project, and replace OWNER and COMMIT with the copy of repro that you use.
name: grid

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  grid:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "torch-repro @ git+https://github.com/OWNER/repro@COMMIT"
      # `latest` is looked up anew each night. A cell whose versions do not go together does not fail the job.
      - run: >
          repro grid --across torch=lowest,latest --across python=3.10,3.13 --check
          --out "$RUNNER_TEMP/run" -- pytest
      # Only the public copy leaves the runner: it has no secret and no private file.
      - if: always()
        run: |
          repro publish "$RUNNER_TEMP/run" --out public
          cat public/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: grid
          path: public
          include-hidden-files: true
