# Copy to .github/workflows/regressions.yml, and replace OWNER and COMMIT with the copy of repro that you use.
name: regressions

on:
  # Never pull_request_target: it would give a fork's code a token that can write, and your secrets.
  pull_request:
  # This fills the cache that pull requests read.
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # With less, git has no tags for the project's version, and a submodule lacks the baseline's commit.
          fetch-depth: 0
          persist-credentials: false
      - id: repro
        uses: OWNER/repro/.github/actions/compare@COMMIT
        with:
          command: pytest tests
          fail-on: reproduced,not_run
      - if: ${{ !cancelled() && steps.repro.outputs.folder }}
        uses: actions/upload-artifact@v6
        with:
          name: repro-run
          path: ${{ steps.repro.outputs.folder }}
          include-hidden-files: true

  # The only job that can write runs none of the project's code. A fork's pull request has the job's summary instead.
  comment:
    needs: compare
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        continue-on-error: true
        with:
          name: repro-run
          path: run
      # All workflows comment as one user, so a mark tells this one's comment from theirs.
      - run: |
          mkdir -p run
          [ -f run/summary.md ] || echo "repro did not run on this push. The job's log says why." > run/summary.md
          printf '%s\n' "$MARK" | cat - run/summary.md > comment.md
          id=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id' | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$id" --field body=@comment.md
          else
            gh pr comment "$NUMBER" --body-file comment.md
          fi
        shell: bash
        env:
          MARK: "<!-- repro: ${{ github.workflow }} -->"
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
