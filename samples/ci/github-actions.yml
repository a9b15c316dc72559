# Copy to .github/workflows/gpu-memory.yml. It fails a pull request that makes the job's peak grow, and names the lines.
#
# Make the baseline once on the same kind of GPU, and commit it:
#     gpumem record -- python train.py --steps=20
#     gpumem report --format=json -o gpumem-baseline.json
# To accept a growth, commit the gpumem-baseline.json from this workflow's artifact.
name: GPU memory

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gpu-memory:
    runs-on: [self-hosted, linux] # a runner with an NVIDIA GPU
    env:
      GPUMEM_PACKAGE: ${{ vars.GPUMEM_PACKAGE }} # the URL or path of gpumem's wheel, or git+URL of its repository
      JOB: python train.py --steps=20
      CHECKS: --baseline=gpumem-baseline.json --max-growth=5% --fail-on=leak
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install
        run: |
          pip install -r requirements.txt "${GPUMEM_PACKAGE:?set the repository variable GPUMEM_PACKAGE}"
          gpumem doctor

      - name: Record
        id: record
        run: |
          mkdir -p gpumem
          gpumem record -o gpumem/trace.db -- sh -c "$JOB"

      # These also run after a job that failed, which is when they have most to say.
      - name: Draw
        if: ${{ !cancelled() && steps.record.outcome != 'skipped' }}
        run: |
          gpumem report gpumem/trace.db --format=html -o gpumem/report.html
          gpumem report gpumem/trace.db --format=json -o gpumem/gpumem-baseline.json

      - name: Check
        if: ${{ !cancelled() && steps.record.outcome != 'skipped' }}
        run: |
          read -ra checks <<<"$CHECKS"
          gpumem report gpumem/trace.db "${checks[@]}" --format=markdown >>"$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.record.outcome != 'skipped' }}
        with:
          name: gpumem
          path: gpumem/
