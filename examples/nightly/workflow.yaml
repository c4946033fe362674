# Copy this file to .github/workflows/. The runner must have relmirror installed, and be able to reach the mirror.
name: nightly
on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
concurrency: nightly
permissions:
  contents: read
jobs:
  publish:
    runs-on: self-hosted
    env:
      RELMIRROR_CONFIG: relmirror.yaml
    steps:
      - uses: actions/checkout@v5
      - name: Log in
        env:
          AUTH_JSON: ${{ secrets.REGISTRY_AUTH_JSON }}
        run: |
          umask 077
          printenv AUTH_JSON > "$RUNNER_TEMP/auth.json"
          echo "RELMIRROR_AUTHFILE=$RUNNER_TEMP/auth.json" >> "$GITHUB_ENV"
      - name: Publish
        shell: bash
        run: |
          relmirror sync --publish "$(date -u +%Y%m%d).$GITHUB_RUN_NUMBER.$GITHUB_RUN_ATTEMPT"
          # List the releases after publishing, because some registries deny access to a repository that does not exist yet.
          previous=$(relmirror releases -o name | head -n -1 | tail -n 1)
          if [ -n "$previous" ]; then
            relmirror diff -o markdown "$previous" relmirror-out/lock.json >> "$GITHUB_STEP_SUMMARY"
          fi
      - name: Prune
        run: relmirror prune --keep 14 --yes
