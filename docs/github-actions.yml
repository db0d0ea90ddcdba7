# Copy to .github/workflows/repro.yml in a repository that has a matrix.yaml, and replace OWNER and COMMIT with the
# copy of repro that you use.
name: repro

on:
  pull_request:
  schedule:
    - cron: "0 3 * * *"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "torch-repro @ git+https://github.com/OWNER/repro@COMMIT"
      # A hosted runner has no GPU, and under --check a claim that is not run fails: choose those that can run.
      - run: repro run --check --only environment=cpu-1.12.1 --out run
      # Only the public copy leaves the runner: it has no secret and no private file.
      - if: always()
        run: |
          repro publish run --out public
          cat public/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: repro-run
          path: public
          include-hidden-files: true
